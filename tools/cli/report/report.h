// `primcache report`: the advice as one HTML page that loads nothing else.

#ifndef PRIMCACHE_CLI_REPORT_REPORT_H_
#define PRIMCACHE_CLI_REPORT_REPORT_H_

#include <string>

#include "absl/status/status.h"
#include "cli/analysis/advice.h"

namespace primcache::cli {

// To standard output if `output` is "-".
absl::Status Report(const AdviceOptions& options, const std::string& output);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPORT_REPORT_H_
