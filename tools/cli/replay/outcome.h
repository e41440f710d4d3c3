// What a replay found, and how it is printed.

#ifndef PRIMCACHE_CLI_REPLAY_OUTCOME_H_
#define PRIMCACHE_CLI_REPLAY_OUTCOME_H_

#include <optional>
#include <string>

#include "cli/replay/pass.h"
#include "cli/replay/replay.h"
#include "primcache/stats.h"
#include "primcache/warm_up.h"

namespace primcache::cli {

struct Outcome {
  std::string device;
  Workload workload;
  PassResult ours;
  Stats stats;
  std::optional<WarmProgress> warmed;
  std::optional<PassResult> baseline;
  // A table, if the replay was traced.
  std::string costliest_ops;
};

std::string OutcomeAsText(const Outcome& outcome, const ReplayOptions& options);
std::string OutcomeAsJson(const Outcome& outcome, const ReplayOptions& options);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_OUTCOME_H_
