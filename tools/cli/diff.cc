#include "cli/diff.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/analysis/difference.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

absl::StatusOr<Activity> ReadTimed(const std::string& path) {
  Activity activity;
  ASSIGN_OR_RETURN(activity, ReadActivity({&path, 1}, Keep::kTotals));
  for (const std::string& warning : activity.damage.warnings) Say(warning);
  if (activity.source != FileSort::kSnapshot && activity.knows_times)
    return activity;
  return absl::InvalidArgumentError(DisplayName(path) +
                                    " does not say how long each op took; give "
                                    "a log with its times, or a trace");
}

Json RunAsJson(const Activity& activity) {
  const auto fact = [](const std::string& text) {
    return text.empty() ? Json() : Json(text);
  };
  return {
      {"seconds", activity.seconds()},
      {"executions", activity.total.executions},
      {"misses", activity.knows_hits ? Json(activity.total.misses) : Json()},
      {"version", fact(activity.header.version)},
      {"instruction_set", fact(activity.header.instruction_set)},
      {"threads", fact(activity.header.threads)},
      {"skipped_lines", activity.damage.skipped_lines()}};
}

Json SideAsJson(const Activity& activity, const OpSide& side) {
  return {{"executions", side.totals.executions},
          {"misses", activity.knows_hits ? Json(side.totals.misses) : Json()},
          {"seconds", side.totals.seconds()},
          {"kernels", side.kernels},
          {"layouts", side.layouts},
          {"types", side.types}};
}

std::string AsJson(const Activity& before, const Activity& after,
                   const Difference& difference) {
  Json json = {{"seconds_lost", difference.seconds_lost},
               {"changes", Json::array()},
               {"ops", Json::array()},
               {"a", RunAsJson(before)},
               {"b", RunAsJson(after)},
               {"scale", difference.scale},
               {"remarks", difference.remarks}};
  for (const auto& [topic, text, lost] : difference.changes)
    json["changes"].push_back(
        {{"topic", topic}, {"text", text}, {"seconds_lost", lost}});
  for (const MatchedOp& op : difference.ops) {
    json["ops"].push_back({{"op", op.name},
                           {"kind", op.kind},
                           {"seconds_lost", op.seconds_lost},
                           {"changes", op.changes},
                           {"a", SideAsJson(before, op.before)},
                           {"b", SideAsJson(after, op.after)}});
  }
  return ToText(json);
}

std::string Signed(double seconds) {
  return (seconds < 0 ? "-" : "+") + FormatSeconds(std::abs(seconds));
}

// The `most` that weigh most either way, still with the largest loss first.
template <typename Item>
std::vector<Item> Largest(std::vector<Item> items, size_t most) {
  std::ranges::stable_sort(items, std::greater(), [](const Item& item) {
    return std::abs(item.seconds_lost);
  });
  items.resize(std::min(items.size(), most));
  std::ranges::stable_sort(items, std::greater(), &Item::seconds_lost);
  return items;
}

std::string AsText(const Activity& before, const Activity& after,
                   const Difference& difference, size_t top) {
  Table changes("rl");
  changes.Add({"time lost", "what changed"});
  for (const Change& change : Largest(difference.changes, top))
    changes.Add({Signed(change.seconds_lost), Clipped(change.text, 160)});
  Table ops("rrrl");
  ops.Add({"time lost", "in A", "in B", "op"});
  for (const MatchedOp& op : Largest(difference.ops, top)) {
    ops.Add({Signed(op.seconds_lost), FormatSeconds(op.before.totals.seconds()),
             FormatSeconds(op.after.totals.seconds()), Clipped(op.name, 110)});
    if (!op.changes.empty())
      ops.Add(
          {"", "", "", "  " + Clipped(absl::StrJoin(op.changes, "; "), 160)});
  }
  std::string text = absl::StrCat(
      Paragraph(absl::StrCat(
          "A spent ", FormatSeconds(before.seconds()),
          " in oneDNN and B spent ", FormatSeconds(after.seconds()),
          ". For the same work, B ",
          difference.seconds_lost < 0 ? "gained " : "lost ",
          FormatSeconds(std::abs(difference.seconds_lost)), ".")),
      "\n", changes.Text(), "\n", ops.Text(),
      difference.remarks.empty() ? "" : "\n");
  for (const std::string& remark : difference.remarks)
    text += Paragraph("! " + remark);
  return text;
}

}  // namespace

absl::Status Diff(const DiffOptions& options) {
  if (options.before == "-" && options.after == "-")
    return absl::InvalidArgumentError(
        "only one of the two can be standard input");
  Activity before;
  Activity after;
  ASSIGN_OR_RETURN(before, ReadTimed(options.before));
  ASSIGN_OR_RETURN(after, ReadTimed(options.after));
  const Difference difference = Compare(before, after);
  std::cout << (options.json ? AsJson(before, after, difference)
                             : AsText(before, after, difference, options.top));
  return absl::OkStatus();
}

}  // namespace primcache::cli
