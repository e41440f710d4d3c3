// Rewrites the snapshot, metrics and manifest files at each interval, on a
// thread of its own.

#ifndef PRIMCACHE_REPORT_STATS_FILE_WRITER_H_
#define PRIMCACHE_REPORT_STATS_FILE_WRITER_H_

#include <functional>
#include <optional>
#include <string>

#include "process/ticker.h"
#include "runtime/runtime.h"

namespace primcache::report {

// Makes `pattern` absolute, since the process may change its directory, and
// puts the process ID in place of "%p". An empty one stays empty.
std::string FixedPath(const std::string& pattern);

// A path that no other context of this process writes, for as long as this
// lives.
class ClaimedPath {
 public:
  explicit ClaimedPath(const std::string& pattern);
  ~ClaimedPath();
  ClaimedPath(const ClaimedPath&) = delete;
  ClaimedPath& operator=(const ClaimedPath&) = delete;

  // Empty if the pattern is.
  std::string path;
};

class StatsFileWriter {
 public:
  // The argument of `save_manifest` says whether this is the last time. If
  // the runtime is `inherited` by a fork, it writes only the files that have
  // "%p".
  StatsFileWriter(runtime::Runtime& runtime, bool inherited,
                  std::function<absl::Status(bool)> save_manifest);

 private:
  void Write(bool last);

  runtime::Runtime& runtime_;
  const std::optional<Stats> inherited_;
  const ClaimedPath snapshot_;
  const ClaimedPath metrics_;
  const std::function<absl::Status(bool)> save_manifest_;
  // For each of the three, so that an error is reported once.
  bool failing_[3] = {};
  process::Ticker ticker_;
};

}  // namespace primcache::report

#endif  // PRIMCACHE_REPORT_STATS_FILE_WRITER_H_
