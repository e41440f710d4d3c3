#include "cli/replay/outcome.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/json.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

size_t SkippedCount(const Workload& workload) {
  size_t count = 0;
  for (const auto& [reason, lines] : workload.skipped) count += lines;
  return count;
}

std::string CountersTable(const Stats& stats) {
  Table table("lrrrrr");
  table.Add({"", "hits", "misses", "compiles", "evictions", "compile time"});
  const auto add = [&](std::string_view name, const Counters& counters) {
    table.Add(
        {std::string(name), FormatCount(counters.hits),
         FormatCount(counters.misses), FormatCount(counters.compiles),
         FormatCount(counters.evictions),
         FormatSeconds(
             std::chrono::duration<double>(counters.compile_time).count())});
  };
  for (const auto& [kind, counters] : stats.by_kind) add(Name(kind), counters);
  add("all", stats.total);
  return table.Text();
}

std::string PassesTable(const Outcome& outcome, bool checksum) {
  Table table("lrr");
  const auto add = [&](const char* name, auto format,
                       double PassResult::* field) {
    table.Add({name, format(outcome.ours.*field),
               outcome.baseline ? format(*outcome.baseline.*field) : ""});
  };
  table.Add({"", "primcache", outcome.baseline ? "oneDNN's own cache" : ""});
  add("time in calls", FormatSeconds, &PassResult::seconds);
  add("median call", FormatSeconds, &PassResult::median_call_seconds);
  add("resident growth", FormatBytes<double>,
      &PassResult::resident_growth_bytes);
  if (checksum) {
    add(
        "checksum", [](double sum) { return absl::StrFormat("%.12g", sum); },
        &PassResult::checksum);
  }
  return table.Text();
}

Json PassAsJson(const PassResult& pass, bool checksum) {
  return {{"checksum", checksum ? Json(pass.checksum) : Json()},
          {"seconds", pass.seconds},
          {"median_call_seconds", pass.median_call_seconds},
          {"resident_growth_bytes", pass.resident_growth_bytes}};
}

}  // namespace

std::string OutcomeAsText(const Outcome& outcome,
                          const ReplayOptions& options) {
  const Workload& workload = outcome.workload;
  std::string text = absl::StrCat(
      "Ran ", FormatCount(outcome.ours.ops), " ops (",
      FormatCount(workload.ops.size()), " distinct) on ", options.threads,
      options.threads == 1 ? " thread" : " threads", " of ", outcome.device,
      "; skipped ", FormatCount(SkippedCount(workload)), ".\n");
  Table skipped("rl");
  for (const auto& [reason, lines] : workload.skipped) {
    skipped.Add({FormatCount(lines), reason});
  }
  absl::StrAppend(&text, skipped.Text(), "\n", CountersTable(outcome.stats),
                  "\n", PassesTable(outcome, options.checksum));
  const Stats& stats = outcome.stats;
  absl::StrAppend(&text, "\nThe cache ended with ",
                  FormatCount(stats.primitives), " primitives in about ",
                  FormatBytes(stats.bytes.total()), ".\n");
  if (stats.ahead.compiles > 0)
    absl::StrAppend(
        &text, "Compiled ", FormatCount(stats.ahead.compiles),
        " ahead of their calls, in ",
        FormatSeconds(
            std::chrono::duration<double>(stats.ahead.compile_time).count()),
        ".\n");
  for (const auto& [implementation, signature] : stats.verification.passed_over)
    absl::StrAppend(&text, "Passed over ", implementation,
                    ", which is wrong here for ", signature, "\n");
  for (const auto& [why, misses] : stats.shapes.unshared)
    absl::StrAppend(&text, "Not shared, in ", FormatCount(misses),
                    " misses: ", why, "\n");
  for (const auto& [name, calls] : stats.reference_calls)
    absl::StrAppend(&text, FormatCount(calls),
                    " calls ran on the reference kernel ", name, "\n");
  if (outcome.warmed && outcome.warmed->no_room > 0)
    absl::StrAppend(&text, "The limits had no room to warm ",
                    FormatCount(outcome.warmed->no_room), " ops.\n");
  if (options.compare) {
    absl::StrAppend(&text, "Compared ", FormatCount(stats.comparisons.compared),
                    " ops with a reference: ",
                    FormatCount(stats.comparisons.mismatched), " differ.\n");
  }
  if (!outcome.costliest_ops.empty())
    absl::StrAppend(&text, "\n", outcome.costliest_ops);
  return text;
}

std::string OutcomeAsJson(const Outcome& outcome,
                          const ReplayOptions& options) {
  const Counters& total = outcome.stats.total;
  Json json = {
      {"ops", outcome.ours.ops},
      {"skipped", SkippedCount(outcome.workload)},
      {"skipped_by_reason", outcome.workload.skipped},
      {"changed_by_reason", outcome.workload.changed},
      {"skipped_lines", outcome.workload.damage.skipped_lines()},
      {"hits", total.hits},
      {"misses", total.misses},
      {"compiles", total.compiles},
      {"evictions", total.evictions},
      {"mismatches",
       options.compare ? Json(outcome.stats.comparisons.mismatched) : Json()},
      {"compiles_ahead", outcome.stats.ahead.compiles},
      {"stand_in_calls", outcome.stats.ahead.stand_in_calls},
      {"forms_checked", outcome.stats.verification.forms},
      {"kernels_passed_over", outcome.stats.verification.wrong},
      {"unshared", outcome.stats.shapes.unshared},
      {"reference_calls", outcome.stats.reference_calls},
      {"device", outcome.device},
      {"compared", outcome.stats.comparisons.compared},
      {"cache_bytes", outcome.stats.bytes.total()}};
  json.update(PassAsJson(outcome.ours, options.checksum));
  if (const auto& warmed = outcome.warmed) {
    json["warm"] = {{"total", warmed->total},
                    {"compiled", warmed->compiled},
                    {"failed", warmed->failed},
                    {"no_room", warmed->no_room}};
  }
  if (outcome.baseline) {
    json["baseline"] = PassAsJson(*outcome.baseline, options.checksum);
  }
  return ToText(json);
}

}  // namespace primcache::cli
