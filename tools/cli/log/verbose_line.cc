#include "cli/log/verbose_line.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace primcache::cli {
namespace {

using Event = VerboseLine::Event;
constexpr size_t kNone = std::string_view::npos;

std::string_view TakeField(std::string_view& text) {
  const size_t comma = text.find(',');
  const std::string_view field = text.substr(0, comma);
  text.remove_prefix(comma == kNone ? text.size() : comma + 1);
  return field;
}

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && absl::ascii_isdigit(text[0]);
}

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::optional<Event> EventOf(std::string_view operation) {
  if (operation == "exec") return Event::kExecute;
  const bool nested = absl::ConsumePrefix(&operation, "create_nested");
  if (!nested && !absl::ConsumePrefix(&operation, "create"))
    return std::nullopt;
  if (operation == ":cache_hit") {
    return nested ? Event::kNestedHit : Event::kCreateHit;
  }
  // A bare "create" comes from a build without the cache. The other hits are in
  // other caches, after the primitive cache has missed.
  if (operation.empty() || operation == ":cache_miss" ||
      operation.ends_with("_cache_hit") || operation == ":from_cache_blob") {
    return nested ? Event::kNestedMiss : Event::kCreateMiss;
  }
  return std::nullopt;
}

bool IsMessage(std::string_view operation) {
  return operation == "info" || operation == "error" || operation == "warn" ||
         operation == "debuginfo" || operation.starts_with("exec:") ||
         operation.starts_with("create:check") ||
         operation.starts_with("create:dispatch") ||
         operation.starts_with("create:debug");
}

// Under some locales oneDNN prints 0.5 as 0,5. `text` has more commas than its
// `fields` need; this turns the right ones into points.
bool MendDecimalCommas(std::string& text, size_t fields) {
  size_t surplus = std::ranges::count(text, ',') + 1 - fields;
  const std::string_view view = text;
  const size_t last = view.rfind(',');
  const size_t before = view.rfind(',', last - 1);
  if (AllDigits(view.substr(before + 1, last - before - 1)) &&
      StartsWithDigit(view.substr(last + 1)) && view.find('.', last) == kNone) {
    text[last] = '.';
    --surplus;
  }
  // The rest are in attributes. The problem may also start with a digit, but it
  // comes after them all.
  for (size_t i = 1; surplus > 0 && i < before; ++i) {
    if (text[i] == ',' && absl::ascii_isdigit(text[i - 1]) &&
        absl::ascii_isdigit(text[i + 1])) {
      text[i] = '.';
      --surplus;
    }
  }
  return surplus == 0;
}

bool ReadTime(std::string_view text, double& milliseconds) {
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), milliseconds);
  return error == std::errc() && std::isfinite(milliseconds) &&
         (end == text.end() || absl::ascii_isspace(*end));
}

// `text` is what follows the operation.
bool ReadFields(std::string_view text, VerboseLine& line,
                std::string& storage) {
  // 0.x has no engine and no attributes.
  const bool modern = text.starts_with("cpu") || text.starts_with("gpu");
  std::array<std::string_view, 8> fields;
  const size_t count = modern ? 8 : 6;
  std::string_view rest = text;
  for (size_t i = 0; i < count; ++i) fields[i] = TakeField(rest);
  if (rest.find(',') != kNone) {
    storage = text;
    return MendDecimalCommas(storage, count + 1) &&
           ReadFields(storage, line, storage);
  }
  if (!ReadTime(rest, line.milliseconds)) return false;
  line.signature = text.substr(0, text.size() - rest.size() - 1);
  const std::string_view* field = fields.data() + (modern ? 1 : 0);
  line.kind = *field++;
  line.implementation = *field++;
  line.propagation = *field++;
  line.tensors = *field++;
  line.attributes = modern ? *field++ : "";
  line.auxiliary = *field++;
  line.problem = *field;
  return !line.kind.empty();
}

}  // namespace

LineType ParseVerboseLine(std::string_view text, VerboseLine& line,
                          std::string& storage) {
  std::string_view field = TakeField(text);
  if (field.starts_with('v') && AllDigits(field.substr(1))) {
    field = TakeField(text);
  }
  // A timestamp, which a decimal comma makes two fields.
  for (int i = 0; i < 2 && StartsWithDigit(field); ++i) field = TakeField(text);
  if (field == "graph" || field == "common" || field == "ukernel") {
    return LineType::kOther;
  }
  if (field == "primitive") field = TakeField(text);
  const std::optional<Event> event = EventOf(field);
  if (!event) {
    // Any part of oneDNN may put its own name before a message.
    return IsMessage(field) || IsMessage(TakeField(text))
               ? LineType::kOther
               : LineType::kUnreadable;
  }
  line.event = *event;
  return ReadFields(text, line, storage) ? LineType::kEvent
                                         : LineType::kUnreadable;
}

}  // namespace primcache::cli
