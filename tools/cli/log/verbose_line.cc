#include "cli/log/verbose_line.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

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
  // Before 3.2, a runtime's errors came under its own name.
  for (std::string_view name : {"info", "error", "warn", "warning", "debuginfo",
                                "cpu", "gpu", "jit_perf"}) {
    if (operation == name) return true;
  }
  // Arm's kernels print as exec:external, inside their primitive's time.
  return operation.starts_with("exec:") || operation.ends_with(":check") ||
         operation.ends_with(":dispatch") || operation.ends_with(":debug");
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

// Prose or markup may follow it, but not the rest of a size such as 4x32.
bool ReadTime(std::string_view text, double& milliseconds) {
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), milliseconds);
  std::string_view rest(end, text.end());
  absl::ConsumePrefix(&rest, "ms");
  return error == std::errc() && std::isfinite(milliseconds) &&
         (rest.empty() || absl::ascii_isspace(rest[0]) ||
          (!absl::ascii_isalnum(rest[0]) && !StartsWithDigit(rest.substr(1))));
}

// In 2.x a gemm_api line lacks the empty field before its problem. Returns
// where that belongs, or kNone.
size_t MissingField(std::string_view text) {
  if (!text.starts_with("cpu,gemm_api,")) return kNone;
  const size_t comma = text.rfind(',', text.rfind(':'));
  const std::string_view before = text.substr(0, comma);
  return before.ends_with(",,") || before.ends_with(" ,") ? kNone : comma;
}

// A graph or microkernel line has a varying number of fields before its time.
LineType ReadLastTime(std::string_view text, VerboseLine& line,
                      std::string& storage) {
  constexpr int kLeastFields = 6;
  for (int i = 0; i < kLeastFields; ++i) TakeField(text);
  if (text.empty()) return LineType::kWrongFields;
  line.timed = false;
  while (!text.empty() && !line.timed) {
    storage = TakeField(text);
    // A decimal comma.
    if (AllDigits(storage) && StartsWithDigit(text) && text.find(',') == kNone)
      storage.append(".").append(text);
    line.timed =
        StartsWithDigit(storage) && ReadTime(storage, line.milliseconds);
  }
  if (!line.timed) line.milliseconds = 0;
  return LineType::kEvent;
}

LineType ReadGraph(std::string_view operation, std::string_view text,
                   VerboseLine& line, std::string& storage) {
  if (operation == "exec") {
    line.event = Event::kGraphExecute;
  } else if (operation.starts_with("compile")) {
    line.event =
        operation.ends_with("hit") ? Event::kGraphHit : Event::kGraphCompile;
  } else {
    return LineType::kUnknownOperation;
  }
  // A step inside a partition has a name where the partition has its number.
  std::string_view rest = text;
  TakeField(rest);
  if (!rest.empty() && !StartsWithDigit(rest)) return LineType::kOther;
  return ReadLastTime(text, line, storage);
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
  // A comma after a time with a point belongs to what follows the line.
  if (const size_t point = rest.find_first_not_of("0123456789");
      point != 0 && point != kNone && rest[point] == '.' &&
      StartsWithDigit(rest.substr(point + 1)))
    rest = rest.substr(0, rest.find(','));
  if (rest.find(',') != kNone) {
    storage = std::string(text);
    return MendDecimalCommas(storage, count + 1) &&
           ReadFields(storage, line, storage);
  }
  std::string_view& problem = fields[count - 1];
  line.timed = !absl::StripAsciiWhitespace(rest).empty();
  if (!line.timed) problem = absl::StripTrailingAsciiWhitespace(problem);
  if (line.timed ? !ReadTime(rest, line.milliseconds) : problem.empty())
    return false;
  line.signature = {text.begin(), problem.end()};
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
  std::string_view component =
      TakeField(text).ends_with("graph_verbose") ? "graph" : "primitive";
  std::string_view field = TakeField(text);
  if (field.starts_with('v') && AllDigits(field.substr(1))) {
    field = TakeField(text);
  }
  // A timestamp, which a decimal comma makes two fields.
  for (int i = 0; i < 2 && StartsWithDigit(field); ++i) field = TakeField(text);
  if (field == "primitive" || field == "graph" || field == "ukernel")
    component = std::exchange(field, TakeField(text));
  if (const std::optional<Event> event = EventOf(field);
      event && component == "primitive") [[likely]] {
    line.event = *event;
    if (const size_t missing = MissingField(text); missing != kNone)
      text = storage = std::string(text).insert(missing, ",");
    return ReadFields(text, line, storage) ? LineType::kEvent
                                           : LineType::kWrongFields;
  }
  if (field == "info") {
    line.signature = text;
    return LineType::kHeader;
  }
  if (IsMessage(field) || field == "common") return LineType::kOther;
  if (component == "graph") return ReadGraph(field, text, line, storage);
  if (component == "ukernel" && field == "exec") {
    line.event = Event::kMicrokernel;
    return ReadLastTime(text, line, storage);
  }
  // Any part of oneDNN may put its own name before a message. But an engine
  // there follows an operation.
  field = TakeField(text);
  return IsMessage(field) && !field.ends_with("pu")
             ? LineType::kOther
             : LineType::kUnknownOperation;
}

std::pair<size_t, size_t> FindMarker(std::string_view text) {
  constexpr std::string_view kTail = "_verbose,";
  for (size_t at = 0; (at = text.find(kTail, at)) != kNone; ++at) {
    for (std::string_view marker : kMarkers) {
      const size_t end = at + kTail.size();
      if (text.substr(0, end).ends_with(marker))
        return {end - marker.size(), end};
    }
  }
  return {kNone, kNone};
}

}  // namespace primcache::cli
