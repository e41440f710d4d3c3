// A snapshot, as Context::Snapshot() writes it.

#ifndef PRIMCACHE_CLI_ANALYSIS_SNAPSHOT_FILE_H_
#define PRIMCACHE_CLI_ANALYSIS_SNAPSHOT_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/analysis/activity.h"
#include "cli/log/text_file.h"

namespace primcache::cli {

struct SnapshotFile {
  static absl::StatusOr<SnapshotFile> Read(TextFile& file);

  struct Session {
    SessionId id = 0;
    Totals totals;
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };
  struct Miss {
    std::string signature;
    SessionId session = 0;
    double seconds_ago = 0;
    std::string why;
  };

  Activity activity;
  // In a forked child: the part of the totals that its parent had counted.
  std::optional<Activity> inherited;
  int64_t process = 0;
  double time = 0;
  double interval_seconds = 0;
  bool last = false;
  uint64_t evictions = 0;
  uint64_t primitives = 0;
  // Unset for no limit.
  std::optional<uint64_t> capacity;
  std::optional<uint64_t> budget_bytes;
  uint64_t weight_bytes = 0;
  std::vector<Session> sessions;
  std::vector<Miss> recent_misses;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_SNAPSHOT_FILE_H_
