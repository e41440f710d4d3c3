// Turns the analysis into changes that the user can make.

#ifndef PRIMCACHE_CLI_ANALYSIS_RECOMMENDATIONS_H_
#define PRIMCACHE_CLI_ANALYSIS_RECOMMENDATIONS_H_

#include "cli/analysis/advice.h"

namespace primcache::cli {

// Fills in `recommendations` from the rest. The user of a trace has primcache.
// The user of a log has only variables, and the framework's own code.
void Recommend(Advice& advice);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_RECOMMENDATIONS_H_
