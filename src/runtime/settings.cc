#include "runtime/settings.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "device/handles.h"
#include "signature/errors.h"

namespace primcache {

absl::StatusOr<size_t> ParseByteSize(std::string_view text) {
  const std::string lower =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (lower == "unlimited") return kUnlimited;
  const size_t digits =
      std::min(lower.find_first_not_of("0123456789."), lower.size());
  std::string_view unit =
      absl::StripAsciiWhitespace(std::string_view(lower).substr(digits));
  double scale = 1;
  if (const size_t power = std::string_view("kmgt").find(unit.substr(0, 1));
      !unit.empty() && power != std::string_view::npos) {
    unit.remove_prefix(1);
    scale = std::pow(unit == "b" ? 1000 : 1024, power + 1);
    unit = absl::StripPrefix(unit, "i");
  }
  double count = 0;
  if (!absl::SimpleAtod(lower.substr(0, digits), &count) ||
      (!unit.empty() && unit != "b") || count * scale >= 0x1p63 ||
      (scale == 1 && count != std::floor(count))) {
    return Invalid("\"", absl::CHexEscape(text),
                   "\" is not a size such as 64MiB, 2GB or unlimited");
  }
  return static_cast<size_t>(count * scale);
}

namespace runtime {
namespace {

absl::StatusOr<bool> ParseSwitch(std::string_view text) {
  if (bool on = false; absl::SimpleAtob(text, &on)) return on;
  return Invalid("\"", absl::CHexEscape(text), "\" is not 1, 0, true or false");
}

absl::StatusOr<size_t> ParseCount(std::string_view text) {
  if (text == "unlimited") return kUnlimited;
  if (size_t count = 0; absl::SimpleAtoi(text, &count)) return count;
  return Invalid("\"", absl::CHexEscape(text),
                 "\" is not a whole number or \"unlimited\"");
}

absl::StatusOr<std::string> ParseText(std::string_view text) {
  return std::string(text);
}

absl::StatusOr<int> ParseLevel(std::string_view text) {
  if (int level = 0; absl::SimpleAtoi(text, &level)) return level;
  return Invalid("\"", absl::CHexEscape(text), "\" is not a level from 0 to 3");
}

absl::StatusOr<std::vector<OpKind>> ParseKinds(std::string_view text) {
  std::vector<OpKind> kinds;
  for (std::string_view name :
       absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const std::optional<OpKind> kind = FromName<OpKind>(name);
    if (!kind)
      return Invalid("\"", absl::CHexEscape(name),
                     "\" is not an op kind such as matmul or custom");
    kinds.push_back(*kind);
  }
  return kinds;
}

absl::Status CheckRange(std::string_view name, size_t value, size_t least,
                        size_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return Invalid(name, " is ", value, " but must be from ", least, " to ",
                 most);
}

template <typename T, typename Parse>
absl::Status Resolve(const std::optional<T>& option, const char* variable,
                     Parse parse, T& setting) {
  const char* text = std::getenv(variable);
  if (option) {
    setting = *option;
  } else if (text != nullptr && *text != '\0') {
    const auto parsed = parse(text);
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
  status.Update(Resolve(options.budget_bytes, "PRIMCACHE_BUDGET", ParseByteSize,
                        settings.budget_bytes));
  status.Update(Resolve(options.weight_budget_bytes, "PRIMCACHE_WEIGHT_BUDGET",
                        ParseByteSize, settings.weight_budget_bytes));
  status.Update(Resolve(options.estimate_percent, "PRIMCACHE_ESTIMATE_PERCENT",
                        ParseCount, settings.estimate_percent));
  status.Update(Resolve(options.take_over_onednn_cache,
                        "PRIMCACHE_TAKE_OVER_ONEDNN_CACHE", ParseSwitch,
                        settings.take_over_onednn_cache));
  status.Update(Resolve(options.return_memory, "PRIMCACHE_RETURN_MEMORY",
                        ParseSwitch, settings.return_memory));
  status.Update(Resolve(options.stats_file, "PRIMCACHE_STATS_FILE", ParseText,
                        settings.stats_file));
  status.Update(Resolve(options.metrics_file, "PRIMCACHE_METRICS_FILE",
                        ParseText, settings.metrics_file));
  status.Update(Resolve(options.stats_interval_ms,
                        "PRIMCACHE_STATS_INTERVAL_MS", ParseCount,
                        settings.stats_interval_ms));
  status.Update(Resolve(options.manifest, "PRIMCACHE_MANIFEST", ParseText,
                        settings.manifest));
  status.Update(Resolve(options.compile_in_background,
                        "PRIMCACHE_COMPILE_IN_BACKGROUND", ParseSwitch,
                        settings.compile_in_background));
  status.Update(Resolve(options.verify_kernels, "PRIMCACHE_VERIFY_KERNELS",
                        ParseSwitch, settings.verify_kernels));
  settings.on_file_error = options.on_file_error;
  const auto from_variable = [&]<typename T>(const char* name, auto parse,
                                             T& setting) {
    status.Update(Resolve(std::optional<T>(), name, parse, setting));
  };
  if (options.dump) {
    settings.dump = *options.dump;
  } else {
    from_variable("PRIMCACHE_DUMP_OP_ARGS", ParseLevel, settings.dump.level);
    from_variable("PRIMCACHE_DUMP_OPS", ParseKinds, settings.dump.ops);
    from_variable("PRIMCACHE_DUMP_DIR", ParseText, settings.dump.directory);
  }
  if (options.compare) {
    settings.compare = *options.compare;
  } else {
    from_variable("PRIMCACHE_COMPARE", ParseSwitch, settings.compare.enabled);
    from_variable("PRIMCACHE_COMPARE_OPS", ParseKinds, settings.compare.ops);
  }
  settings.device = options.device;
  if (settings.device && device::Handles::Of(*settings.device) == nullptr)
    status.Update(device::NoDevice());
  if (!settings.device)
    from_variable("PRIMCACHE_DEVICE", Device::Select, settings.device);
  if (!settings.device && status.ok()) {
    absl::StatusOr<Device> cpu = Device::Select("cpu");
    status = cpu.status();
    if (cpu.ok()) settings.device = *std::move(cpu);
  }
  status.Update(CheckRange("estimate_percent (PRIMCACHE_ESTIMATE_PERCENT)",
                           settings.estimate_percent, 1, 10000));
  status.Update(CheckRange("stats_interval_ms (PRIMCACHE_STATS_INTERVAL_MS)",
                           settings.stats_interval_ms, 10, 86'400'000));
  return settings;
}

}  // namespace runtime
}  // namespace primcache
