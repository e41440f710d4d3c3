// Options::manifest: loaded and warmed at the start, and saved as it changes.

#ifndef PRIMCACHE_RUNTIME_KEPT_MANIFEST_H_
#define PRIMCACHE_RUNTIME_KEPT_MANIFEST_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "runtime/warm_start.h"

namespace primcache::runtime {

class KeptManifest {
 public:
  // A file that is there but cannot be read is reported, and never written.
  KeptManifest(Runtime& runtime, std::string path);

  // Thread-safe.
  void AwaitWarmUp();
  // For one thread. Does nothing unless it is the `last` time, or there have
  // been compiles and the file is not fresh.
  absl::Status Save(bool last);

 private:
  Runtime& runtime_;
  std::string path_;
  // What the file had, with its uses halved so that old ops cool.
  Manifest earlier_;
  uint64_t saved_compiles_ = 0;
  std::chrono::steady_clock::time_point saved_ =
      std::chrono::steady_clock::now();
  std::unique_ptr<WarmStart> warm_start_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_KEPT_MANIFEST_H_
