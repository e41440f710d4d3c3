#include "cli/analysis/snapshot_file.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cli/analysis/json_file.h"
#include "cli/analysis/readers.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr int kNewestVersion = 1;

uint64_t Count(const Json& object, const char* name) {
  return WholeNumber<uint64_t>(object, name);
}

std::optional<uint64_t> Limit(const Json& object, const char* name) {
  if (object.at(name).is_null()) return std::nullopt;
  return Count(object, name);
}

SessionId SessionOf(const Json& object) {
  return WholeNumber<SessionId>(object, "session");
}

Totals TotalsOf(const Json& counters) {
  const uint64_t recompiles = Count(counters, "recompiles");
  return {.executions = Count(counters, "hits") + Count(counters, "misses"),
          .hits = Count(counters, "hits"),
          .misses = Count(counters, "misses"),
          .first_time_misses =
              std::max(Count(counters, "compiles"), recompiles) - recompiles,
          .misses_after_eviction = recompiles,
          .compile_seconds = counters.at("compile_seconds")};
}

Activity CountersOf(const Json& json) {
  Activity activity;
  activity.source = FileSort::kSnapshot;
  activity.total = TotalsOf(json.at("total"));
  for (const Json& kind : json.at("by_kind"))
    activity.by_kind[kind.at("kind")] = TotalsOf(kind);
  for (const Json& session : json.at("by_session"))
    activity.by_session[SessionOf(session)] = TotalsOf(session);
  return activity;
}

Activity ActivityOf(const Json& json) {
  Activity activity = CountersOf(json);
  activity.distinct_signatures =
      std::max(activity.total.first_time_misses, Count(json, "primitives"));
  activity.bytes = Count(json.at("bytes"), "total");
  activity.reorder_seconds = json.at("weights").at("pack_seconds");
  for (const Json& listed : json.at("ops")) {
    SeenOp& op = activity.ops.emplace_back();
    op.signature = listed.at("signature");
    op.kind = listed.at("kind");
    op.implementation = listed.at("implementation");
    DescribeTyped(op);
    op.totals = {.executions = Count(listed, "uses"),
                 .compile_seconds = listed.at("compile_seconds")};
    op.repacks_weights =
        listed.at("repacks_weights") && op.totals.executions > 1;
  }
  if (activity.total.misses_after_eviction > activity.total.first_time_misses) {
    const std::optional<uint64_t> capacity = Limit(json, "capacity");
    const std::optional<uint64_t> budget = Limit(json, "budget_bytes");
    activity.remarks.push_back(absl::StrCat(
        "Most compiles are of primitives that a limit had no room for. ",
        capacity && *capacity <= Count(json, "primitives")
            ? absl::StrCat("Raise PRIMCACHE_CAPACITY, which is ", *capacity,
                           ".")
            : absl::StrCat(
                  "Raise the sessions' limits or PRIMCACHE_BUDGET, which is ",
                  budget ? FormatBytes(*budget) : "unlimited", ".")));
  }
  if (const uint64_t evictions = Count(json.at("weights"), "evictions");
      evictions > 0) {
    activity.remarks.push_back(absl::StrCat(
        "Packed weights were evicted ", FormatCount(evictions),
        " times, and are then packed again. Raise PRIMCACHE_WEIGHT_BUDGET."));
  }
  for (const Json& kernel :
       json.value("/verification/passed_over"_json_pointer, Json::array())) {
    activity.remarks.push_back(absl::StrCat(
        "oneDNN's ", kernel.at("implementation").get<std::string>(),
        " gave wrong results in a trial, and is passed over for ops like ",
        kernel.at("signature").get<std::string>()));
  }
  const Json slow = json.value("reference_calls", Json::object());
  for (const auto& [name, calls] : slow.items())
    activity.remarks.push_back(
        absl::StrCat(FormatCount(calls.get<uint64_t>()),
                     " calls ran on the slow reference kernel ", name, "."));
  const Json unshared =
      json.value("/shapes/unshared"_json_pointer, Json::object());
  for (const auto& [why, misses] : unshared.items())
    activity.remarks.push_back(absl::StrCat("Not shared, in ",
                                            FormatCount(misses.get<uint64_t>()),
                                            " misses: ", why, "."));
  if (json.at("onednn_cache_undercuts_budget")) {
    activity.remarks.emplace_back(
        "oneDNN's own cache keeps what this one evicts, so the budget does not "
        "hold. Leave its capacity unset, or set "
        "PRIMCACHE_TAKE_OVER_ONEDNN_CACHE=1.");
  }
  return activity;
}

}  // namespace

absl::StatusOr<SnapshotFile> SnapshotFile::Read(TextFile& file) {
  RETURN_IF_ERROR(ExpectSort(file, FileSort::kSnapshot));
  SnapshotFile snapshot;
  RETURN_IF_ERROR(ReadJson(file, "snapshot", [&](const Json& json) {
    CheckVersion(json.at("primcache_snapshot"), kNewestVersion);
    snapshot.activity = ActivityOf(json);
    if (json.contains("inherited"))
      snapshot.inherited = CountersOf(json.at("inherited"));
    snapshot.process = static_cast<int64_t>(Count(json, "process"));
    snapshot.time = json.at("time");
    snapshot.interval_seconds = json.at("interval_seconds");
    snapshot.last = json.at("last");
    snapshot.evictions = Count(json.at("total"), "evictions");
    snapshot.primitives = Count(json, "primitives");
    snapshot.capacity = Limit(json, "capacity");
    snapshot.budget_bytes = Limit(json, "budget_bytes");
    snapshot.weight_bytes = Count(json.at("weights"), "bytes");
    for (const char* name : {"kept_bytes", "mapped_bytes"}) {
      if (json.at("weights").contains(name))
        snapshot.weight_bytes += Count(json.at("weights"), name);
    }
    for (const Json& session : json.at("by_session"))
      snapshot.sessions.push_back({SessionOf(session), TotalsOf(session),
                                   Count(session, "entries"),
                                   Count(session, "bytes")});
    for (const Json& miss : json.at("recent_misses"))
      snapshot.recent_misses.push_back({miss.at("signature"), SessionOf(miss),
                                        miss.at("seconds_ago"),
                                        miss.at("why")});
  }));
  return snapshot;
}

}  // namespace primcache::cli
