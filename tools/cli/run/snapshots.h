// The statistics of every context in the programs that this process starts.

#ifndef PRIMCACHE_CLI_RUN_SNAPSHOTS_H_
#define PRIMCACHE_CLI_RUN_SNAPSHOTS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "cli/analysis/activity.h"

namespace primcache::cli {

class Snapshots {
 public:
  Snapshots() = default;
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots();

  // Has them written to a temporary folder. It fails if the user has named a
  // file.
  absl::Status Ask();
  // Their sum, unless it is known that no context has run an op.
  std::optional<Activity> Collect() const;

 private:
  std::string folder_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RUN_SNAPSHOTS_H_
