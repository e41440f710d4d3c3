// What an activity would need with Shapes::kShared, on this machine.

#ifndef PRIMCACHE_CLI_ANALYSIS_SHARING_H_
#define PRIMCACHE_CLI_ANALYSIS_SHARING_H_

#include <cstddef>

#include "cli/analysis/activity.h"

namespace primcache::cli {

struct Sharing {
  // Of the signatures that ran. The others keep a primitive of their own.
  size_t shared_signatures = 0;
  size_t unshared_signatures = 0;
  // For both sorts.
  size_t compiles = 0;
  size_t bytes = 0;
};

Sharing EstimateSharing(const Activity& activity);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_SHARING_H_
