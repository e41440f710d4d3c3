#include "runtime/settings.h"

#include <cstdlib>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

absl::StatusOr<size_t> ParseCount(std::string_view text) {
  if (text == "unlimited") return kUnlimited;
  if (size_t count = 0; absl::SimpleAtoi(text, &count)) return count;
  return Invalid("\"", absl::CHexEscape(text),
                 "\" is not a whole number or \"unlimited\"");
}

template <typename T, typename Parse>
absl::Status Resolve(const std::optional<T>& option, const char* variable,
                     Parse parse, T& setting) {
  const char* text = std::getenv(variable);
  if (option) {
    setting = *option;
  } else if (text != nullptr && *text != '\0') {
    const absl::StatusOr<T> parsed = parse(text);
    if (!parsed.ok()) return About(variable, parsed.status());
    setting = *parsed;
  }
  return absl::OkStatus();
}

}  // namespace

Settings Settings::From(const Options& options) {
  Settings settings;
  absl::Status& status = settings.status;
  status.Update(Resolve(options.capacity, "PRIMCACHE_CAPACITY", ParseCount,
                        settings.capacity));
  return settings;
}

}  // namespace primcache::runtime
