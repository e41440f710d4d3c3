#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cli/analysis/json_file.h"
#include "cli/analysis/readers.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr int kNewestTrace = 1;

}  // namespace

absl::Status TraceReader::Read(TextFile& file) {
  RETURN_IF_ERROR(ReadJson(
      file, "trace",
      [&](const Json& json) {
        if (!json.contains("primcache"))
          throw std::invalid_argument("it is not from primcache's profiler");
        CheckVersion(json.at("primcache").at("version"), kNewestTrace);
        if (const Json& dropped = json.at("primcache").at("dropped_events");
            dropped != 0) {
          activity_.damage.warnings.push_back(
              absl::StrCat(DisplayName(file.path()), " lacks ", dropped.dump(),
                           " events that the profiler had no room for"));
        }
      },
      [&](const Json& event) { Add(event); }));
  std::ranges::stable_sort(timed_, {}, &std::pair<double, LookUp>::first);
  for (const auto& [time, look_up] : std::exchange(timed_, {}))
    activity_.look_ups.push_back(look_up);
  return absl::OkStatus();
}

void TraceReader::Add(const Json& event) {
  const std::string category = event.value("cat", "");
  const double seconds = event.value("dur", 0.0) / 1e6;
  // A pack shows as a copy too.
  if (category == "copy") activity_.reorder_seconds += seconds;
  // A trace may have been merged with another profiler's.
  if ((category != "exec" && category != "compile") || !event.contains("args"))
    return;
  const Json& arguments = event.at("args");
  const std::string signature = arguments.at("signature");
  const uint32_t index = table_.IndexOf(signature, [&](SeenOp& op) {
    op.kind = event.at("name");
    op.implementation = arguments.at("implementation");
    DescribeTyped(op);
  });
  Totals& totals = activity_.ops[index].totals;
  Totals more;
  if (category == "compile") {
    (totals.first_time_misses == 0 ? more.first_time_misses
                                   : more.misses_after_eviction) = 1;
    more.compile_seconds = seconds;
  } else {
    const bool miss = arguments.at("cache") == "miss";
    more = {.executions = 1,
            .hits = miss ? 0U : 1U,
            .misses = miss ? 1U : 0U,
            .execute_seconds = seconds};
    if (keep_ == Keep::kLookUps)
      timed_.push_back({event.at("ts"), {index, miss}});
  }
  totals += more;
  activity_.by_session[WholeNumber<SessionId>(arguments, "session")] += more;
}

}  // namespace primcache::cli
