// Options::manifest: loaded and warmed at the start, and saved as it changes.

#ifndef PRIMCACHE_WARM_KEPT_MANIFEST_H_
#define PRIMCACHE_WARM_KEPT_MANIFEST_H_

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "process/fork.h"
#include "warm/warm_start.h"

namespace primcache::runtime {

class KeptManifest {
 public:
  // A file that is there but cannot be read is reported, and never written.
  KeptManifest(Runtime& runtime, std::string path);

  // These two are thread-safe.
  void AwaitWarmUp();
  void NoteCompile(const Signature& signature);
  // For one thread. Does nothing unless it is the `last` time, or there have
  // been compiles and the file is not fresh.
  absl::Status Save(bool last);

 private:
  Runtime& runtime_;
  std::string path_;
  // What the file had.
  std::vector<Manifest::Entry> earlier_;
  // The most uses seen of each op of this run, which may have left the cache
  // since. By its text.
  std::map<std::string, Manifest::Entry> seen_;
  process::Mutex mutex_;
  std::vector<Signature> compiled_ ABSL_GUARDED_BY(mutex_);
  uint64_t saved_compiles_ = 0;
  std::chrono::steady_clock::time_point saved_ =
      std::chrono::steady_clock::now();
  std::unique_ptr<WarmStart> warm_start_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_WARM_KEPT_MANIFEST_H_
