// Options::manifest: loaded and warmed at the start, and saved as it changes.
// Other contexts and processes may save to the same file.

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

namespace primcache::warm {

class KeptManifest {
 public:
  // A file that is there but cannot be read is reported, and never written.
  KeptManifest(runtime::Runtime& runtime, std::string path);

  // These two are thread-safe.
  void AwaitWarmUp();
  void NoteCompile(const Signature& signature);
  // For one thread. Does nothing unless it is the `last` time, or there have
  // been compiles and the file is not fresh.
  absl::Status Save(bool last);

 private:
  // Uses, by an op's text.
  using Counts = std::map<std::string, uint64_t>;

  // What the file has now, plus the uses that this run has not yet put in it.
  // `saved` gets all this run's uses.
  Manifest MergedWith(const Manifest& found, bool cools, Counts& saved) const;

  runtime::Runtime& runtime_;
  std::string path_;
  // What the file had, until that has been halved, and what this run has added.
  Counts loaded_;
  Counts saved_uses_;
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

}  // namespace primcache::warm

#endif  // PRIMCACHE_WARM_KEPT_MANIFEST_H_
