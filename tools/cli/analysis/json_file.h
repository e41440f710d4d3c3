// Reading one of primcache's JSON files.

#ifndef PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_
#define PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cli/json.h"
#include "cli/log/text_file.h"

namespace primcache::cli {

// Calls `whole` with the file's value. If there is an `item`, each object in a
// top-level list goes to that instead, so that memory does not grow with the
// file. What either throws is reported as damage to a file of this `sort`.
absl::Status ReadJson(TextFile& file, std::string_view sort,
                      absl::FunctionRef<void(const Json&)> whole,
                      const std::function<void(const Json&)>& item = nullptr);

// Throws unless the member is one, written as 7 or as 7.0, that a T can hold.
template <typename T>
T WholeNumber(const Json& object, const char* name) {
  const std::string text = object.at(name).dump();
  if (T value = 0; absl::SimpleAtoi(absl::StripSuffix(text, ".0"), &value))
    return value;
  throw std::invalid_argument(std::string(name) +
                              " is not a whole number in range");
}

// Throws unless `version` is one that this program reads.
void CheckVersion(const Json& version, int newest);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_JSON_FILE_H_
