#include "cli/stats.h"

#include <algorithm>
#include <functional>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/json.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

using Ops = std::vector<const SeenOp*>;

std::optional<double> HitRate(const Activity& activity, const Totals& totals) {
  if (!activity.knows_hits || totals.hits + totals.misses == 0)
    return std::nullopt;
  return static_cast<double>(totals.hits) /
         static_cast<double>(totals.hits + totals.misses);
}

// A snapshot does not time executions, or count the misses of one op.
bool IsSnapshot(const Activity& activity) {
  return activity.source == FileSort::kSnapshot;
}
bool Timed(const Activity& activity) {
  return !IsSnapshot(activity) && activity.knows_times;
}
Json SecondsAsJson(const Activity& activity, double seconds) {
  return activity.knows_times ? Json(seconds) : Json();
}

// The costliest first.
Ops Select(const Activity& activity,
           const std::function<bool(const SeenOp&)>& wanted) {
  Ops ops;
  for (const SeenOp& op : activity.ops) {
    if (wanted(op) && op.totals.executions + op.totals.misses > 0)
      ops.push_back(&op);
  }
  std::ranges::stable_sort(ops, std::greater(), [](const SeenOp* op) {
    return op->totals.seconds();
  });
  return ops;
}

struct Lists {
  explicit Lists(const Activity& activity)
      : all(Select(activity, [](const SeenOp&) { return true; })),
        reference(Select(activity, &SeenOp::reference)),
        repacking(Select(activity, &SeenOp::repacks_weights)) {}

  Ops all;
  Ops reference;
  Ops repacking;
};

Json TotalsAsJson(const Activity& activity, const Totals& totals,
                  Json json = Json::object()) {
  const auto known = [&](const auto& value) {
    return activity.knows_hits ? Json(value) : Json();
  };
  const std::optional<double> rate = HitRate(activity, totals);
  json.update({{"executions", totals.executions},
               {"hits", known(totals.hits)},
               {"misses", known(totals.misses)},
               {"hit_rate", rate ? Json(*rate) : Json()},
               {"first_time_misses", known(totals.first_time_misses)},
               {"misses_after_eviction", known(totals.misses_after_eviction)},
               {"compile_seconds",
                known(SecondsAsJson(activity, totals.compile_seconds))},
               {"execute_seconds",
                Timed(activity) ? Json(totals.execute_seconds) : Json()}});
  return json;
}

class TotalsTable {
 public:
  TotalsTable(const Activity& activity, std::string heading)
      : activity_(activity) {
    table_.Add({"runs", "misses", "compiling", "running", std::move(heading)});
  }

  void AddOp(const SeenOp& op) {
    Add(ShortName(op), op.totals, !IsSnapshot(activity_));
  }
  void Add(const std::string& name, const Totals& totals,
           bool has_misses = true) {
    const bool known = activity_.knows_hits;
    table_.Add({FormatCount(totals.executions),
                known && has_misses ? FormatCount(totals.misses) : "?",
                known && activity_.knows_times
                    ? FormatSeconds(totals.compile_seconds)
                    : "?",
                Timed(activity_) ? FormatSeconds(totals.execute_seconds) : "?",
                Clipped(name, 110)});
  }
  void Gap(std::string heading) {
    table_.Add({});
    table_.Add({"", "", "", "", std::move(heading)});
  }
  std::string Text() const { return table_.Text(); }

 private:
  const Activity& activity_;
  Table table_{"rrrrl"};
};

std::string Flag(const Ops& ops, std::string_view what, std::string_view cure) {
  if (ops.empty()) return "";
  Totals totals;
  for (const SeenOp* op : ops) totals += op->totals;
  return Paragraph(absl::StrCat(
      "! ", what, ": ", FormatCount(totals.executions), " runs of ",
      FormatCount(ops.size()), ops.size() == 1 ? " op" : " ops",
      totals.execute_seconds > 0
          ? ", in " + FormatSeconds(totals.execute_seconds)
          : "",
      ", led by ", Clipped(ShortName(*ops[0]), 110), ". ", cure));
}

// The costliest first.
template <typename Map>
auto Costliest(const Map& map, size_t most) {
  std::vector<std::pair<typename Map::key_type, Totals>> rows(map.begin(),
                                                              map.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
    return row.second.seconds();
  });
  rows.resize(std::min(rows.size(), most));
  return rows;
}

}  // namespace

std::string StatsAsJson(const Activity& activity, size_t top) {
  const auto list = [&](const Ops& ops, size_t most) {
    Json items = Json::array();
    for (const SeenOp* op : std::span(ops).first(std::min(most, ops.size()))) {
      Json item = TotalsAsJson(activity, op->totals,
                               {{"kind", op->kind},
                                {"implementation", op->implementation},
                                {"signature", op->signature}});
      for (const char* key :
           {"hits", "misses", "first_time_misses", "misses_after_eviction"}) {
        if (IsSnapshot(activity)) item[key] = nullptr;
      }
      items.push_back(std::move(item));
    }
    return items;
  };

  Json json = TotalsAsJson(activity, activity.total,
                           {{"source", NameOf(activity.source)}});
  const Lists lists(activity);
  const auto& [graph, microkernels] = activity.other;
  json.update(
      {{"reorder_seconds", SecondsAsJson(activity, activity.reorder_seconds)},
       {"graph_executions", graph.executions},
       {"graph_compiles", graph.misses},
       {"graph_cache_hits", graph.hits},
       {"graph_execute_seconds",
        SecondsAsJson(activity, graph.execute_seconds)},
       {"graph_compile_seconds",
        SecondsAsJson(activity, graph.compile_seconds)},
       {"microkernel_executions", microkernels.executions},
       {"microkernel_seconds",
        SecondsAsJson(activity, microkernels.execute_seconds)},
       {"read_lines", activity.damage.read_lines},
       {"other_lines", activity.damage.other_lines},
       {"skipped_lines_by_reason", activity.damage.skipped_by_reason},
       {"distinct_signatures", activity.distinct_signatures},
       {"skipped_lines", activity.damage.skipped_lines()},
       {"estimated_bytes", activity.bytes},
       {"by_kind", Json::array()},
       {"by_session", Json::array()},
       {"costliest", list(lists.all, top)},
       {"reference_kernels", list(lists.reference, lists.reference.size())},
       {"repacked_weights", list(lists.repacking, lists.repacking.size())},
       {"remarks", activity.remarks}});
  for (const auto& [kind, totals] : activity.by_kind)
    json["by_kind"].push_back(TotalsAsJson(activity, totals, {{"kind", kind}}));
  for (const auto& [id, totals] : activity.by_session)
    json["by_session"].push_back(
        TotalsAsJson(activity, totals, {{"session", id}}));
  return ToText(json);
}

std::string StatsAsText(const Activity& activity, size_t top) {
  const Lists lists(activity);
  TotalsTable table(activity, "by kind");
  for (const auto& [kind, totals] : Costliest(activity.by_kind, 32))
    table.Add(kind, totals);
  if (!activity.by_session.empty()) table.Gap("by session");
  for (const auto& [id, totals] : Costliest(activity.by_session, top))
    table.Add(SessionName(id), totals);
  if (!lists.all.empty()) table.Gap("the costliest ops");
  for (const SeenOp* op :
       std::span(lists.all).first(std::min(top, lists.all.size())))
    table.AddOp(*op);
  std::string flags =
      Flag(lists.reference, "Reference kernels, which are slow",
           "Try another layout or type.") +
      Flag(lists.repacking, "Weights are repacked again and again",
           "Pack or register them once.");
  for (const std::string& remark : activity.remarks)
    flags += Paragraph("! " + remark);
  if (lists.all.empty() && activity.by_kind.empty())
    return Headline(activity).Text();
  return absl::StrCat(Headline(activity).Text(), "\n", table.Text(),
                      flags.empty() ? "" : "\n", flags);
}

Table Headline(const Activity& activity) {
  const Totals& total = activity.total;
  const std::optional<double> rate = HitRate(activity, total);
  Table table("ll");
  // A snapshot does not count the shared plans that have gone.
  table.Add({"executions",
             FormatCount(total.executions) +
                 (IsSnapshot(activity)
                      ? ""
                      : ", of " + FormatCount(activity.distinct_signatures) +
                            " signatures")});
  if (rate) {
    table.Add({"hit rate",
               absl::StrCat(FormatShare(*rate), ": ", FormatCount(total.hits),
                            " hits, ", FormatCount(total.misses), " misses")});
    table.Add(
        {"compiles", absl::StrCat(FormatCount(total.first_time_misses),
                                  " for the first time, ",
                                  FormatCount(total.misses_after_eviction),
                                  " after an eviction")});
    if (const uint64_t compiles =
            total.first_time_misses + total.misses_after_eviction;
        total.misses > compiles) {
      table.Add(
          {"no compile",
           absl::StrCat(FormatShare(1 - static_cast<double>(compiles) /
                                            static_cast<double>(total.hits +
                                                                total.misses)),
                        " of calls: ", FormatCount(total.misses - compiles),
                        " misses needed none")});
    }
  } else {
    table.Add({"hit rate", activity.knows_hits
                               ? "unknown: nothing was looked up"
                               : "unknown: the log has no create lines "
                                 "(ONEDNN_VERBOSE=profile adds them)"});
  }
  const std::string compiling =
      activity.knows_hits
          ? FormatSeconds(total.compile_seconds) + " compiling, "
          : "";
  table.Add(
      {"time",
       !activity.knows_times ? "unknown: the log's times are cut off"
       : Timed(activity)
           ? absl::StrCat(compiling, FormatSeconds(total.execute_seconds),
                          " executing, of which ",
                          FormatSeconds(activity.reorder_seconds),
                          " reordering")
           : absl::StrCat(compiling, FormatSeconds(activity.reorder_seconds),
                          " packing weights")});
  table.Add({"memory",
             absl::StrCat("about ", FormatBytes(activity.bytes),
                          IsSnapshot(activity) ? " in the cache"
                                               : " to keep every signature")});
  const auto& [graph, microkernels] = activity.other;
  const auto took = [&](const Totals& totals) {
    return activity.knows_times
               ? ", in another " + FormatSeconds(totals.seconds())
               : "";
  };
  if (graph.executions + graph.hits + graph.misses > 0) {
    table.Add(
        {"graph partitions",
         absl::StrCat(FormatCount(graph.executions), " runs, ",
                      FormatCount(graph.misses), " compiles and ",
                      FormatCount(graph.hits), " cache hits", took(graph))});
  }
  if (microkernels.executions > 0)
    table.Add({"microkernels", FormatCount(microkernels.executions) + " runs" +
                                   took(microkernels)});
  for (const auto& [reason, lines] : activity.damage.skipped_by_reason)
    table.Add(
        {"skipped lines", absl::StrCat(FormatCount(lines), ": ",
                                       reason.substr(0, reason.find(';')))});
  return table;
}

absl::Status ShowStats(const StatsOptions& options) {
  Activity activity;
  ASSIGN_OR_RETURN(activity, ReadActivity(options.files, Keep::kTotals));
  for (const std::string& warning : activity.damage.warnings) Say(warning);
  std::cout << (options.json ? StatsAsJson(activity, options.top)
                             : StatsAsText(activity, options.top));
  if (!options.fail_under) return absl::OkStatus();
  if (activity.damage.cut_short)
    return absl::DataLossError(
        "a file is cut short, so the hit rate is unknown");
  const std::optional<double> rate = HitRate(activity, activity.total);
  if (rate >= options.fail_under) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the hit rate is ", rate ? FormatShare(*rate) : "unknown",
      ", and must be at least ", FormatShare(*options.fail_under)));
}

}  // namespace primcache::cli
