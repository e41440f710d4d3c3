// Reading one of primcache's JSON files.

#ifndef PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_
#define PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_

#include <functional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cli/json.h"
#include "cli/log/text_file.h"

namespace primcache::cli {

// Calls `whole` with the file's value. If there is an `item`, each object in a
// top-level list goes to that instead, so that memory does not grow with the
// file. What either throws is reported as damage to a file of this `sort`.
absl::Status ReadJson(TextFile& file, std::string_view sort,
                      absl::FunctionRef<void(const Json&)> whole,
                      const std::function<void(const Json&)>& item = nullptr);

// Throws unless `version` is one that this program reads.
void CheckVersion(const Json& version, int newest);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_
