// `primcache advise`.

#ifndef PRIMCACHE_CLI_ADVISE_H_
#define PRIMCACHE_CLI_ADVISE_H_

#include <cstddef>

#include "absl/status/status.h"
#include "cli/analysis/advice.h"
#include "cli/terminal.h"

namespace primcache::cli {

absl::Status Advise(const AdviceOptions& options, bool json);

std::string AdviceAsJson(const Advice& advice);
std::string RecommendationsAsText(const Advice& advice);
// What to say if there is no recommendation.
std::string_view NoAdvice(const Advice& advice);

// Each has a heading in its first row.
Table CurveTable(const Advice& advice);
Table FamiliesTable(const Advice& advice, size_t most_rows);
Table BucketingTable(const Advice& advice);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ADVISE_H_
