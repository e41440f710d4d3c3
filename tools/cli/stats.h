// `primcache stats`.

#ifndef PRIMCACHE_CLI_STATS_H_
#define PRIMCACHE_CLI_STATS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/analysis/activity.h"
#include "cli/terminal.h"

namespace primcache::cli {

struct StatsOptions {
  std::vector<std::string> files;
  // A hit rate, from 0 to 1.
  std::optional<double> fail_under;
  size_t top = 5;
  bool json = false;
};

absl::Status ShowStats(const StatsOptions& options);

// With the `top` costliest ops.
std::string StatsAsText(const Activity& activity, size_t top);
std::string StatsAsJson(const Activity& activity, size_t top);

// A name and a figure in each row.
Table Headline(const Activity& activity);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_STATS_H_
