// The latest state of a snapshot file that a process keeps rewriting.

#ifndef PRIMCACHE_CLI_TOP_FOLLOWER_H_
#define PRIMCACHE_CLI_TOP_FOLLOWER_H_

#include <deque>
#include <optional>
#include <string>

#include "cli/analysis/snapshot_file.h"

namespace primcache::cli {

class Follower {
 public:
  // For each second, between the last two snapshots.
  struct Rates {
    double calls = 0;
    double misses = 0;
    double evictions = 0;
    double compile_seconds = 0;
  };

  explicit Follower(std::string path) : path_(std::move(path)) {}

  // An error leaves the last good snapshot in place.
  const absl::Status& Poll();

  const std::optional<SnapshotFile>& snapshot() const { return snapshot_; }
  // The newest last.
  const std::deque<Rates>& rates() const { return rates_; }
  // "running", "ended" or what is wrong, at `now` in Unix seconds.
  std::string State(double now) const;

 private:
  const std::string path_;
  absl::Status status_;
  std::optional<SnapshotFile> snapshot_;
  std::deque<Rates> rates_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_TOP_FOLLOWER_H_
