// Keeps up the files that a context's options name.

#ifndef PRIMCACHE_RUNTIME_SCRIBE_H_
#define PRIMCACHE_RUNTIME_SCRIBE_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "process/ticker.h"
#include "runtime/kept_manifest.h"

namespace primcache::runtime {

class Runtime;

absl::Status SaveText(const std::string& path, std::string_view text);

class Scribe {
 public:
  // Null if the options name no file.
  static std::unique_ptr<Scribe> Start(Runtime& runtime);

  explicit Scribe(Runtime& runtime);

  KeptManifest& manifest() { return kept_; }

 private:
  // A path that no other context of this process writes, for as long as this
  // lives. "%p" in it stands for the process ID.
  class File {
   public:
    explicit File(const std::string& pattern);
    ~File();
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    // Empty if the pattern is.
    std::string path;
    bool failing = false;
  };

  void Write(bool last);

  Runtime& runtime_;
  File snapshot_;
  File metrics_;
  File manifest_;
  KeptManifest kept_;
  process::Ticker ticker_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_SCRIBE_H_
