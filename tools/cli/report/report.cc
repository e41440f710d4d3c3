#include "cli/report/report.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/advise.h"
#include "cli/log/text_file.h"
#include "cli/output_file.h"
#include "cli/report/chart.h"
#include "cli/stats.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --rule: #8884; --first: #c2571a; --second: #2272c3 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1080px; margin: 24px auto; padding: 0 16px }
h1 { font-size: 22px; overflow-wrap: anywhere } h2 { font-size: 16px; margin: 22px 0 6px }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 32px }
figure { margin: 0 } .wide { overflow-x: auto } li { margin-bottom: 6px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: 2px 16px 2px 0; text-align: left; white-space: nowrap } th { border-bottom: 1px solid var(--rule) }
.r { text-align: right } code { display: block; font-size: 13px; opacity: .8 }
text { font-size: 12px; fill: currentColor } path { fill: none; stroke-linecap: round; stroke-linejoin: round }
.grid { stroke: var(--rule) } .line0 { stroke: var(--first); stroke-width: 2; stroke-dasharray: 6 4 }
.line1 { stroke: var(--second); stroke-width: 2 }
</style>
)";

std::string HtmlTable(const Table& table, bool heading = true) {
  std::string html = R"(<div class="wide"><table>)";
  for (const std::vector<std::string>& row : table.rows()) {
    const char* const tag = std::exchange(heading, false) ? "th" : "td";
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i)
      absl::StrAppend(&html, "<", tag,
                      table.alignment()[i] == 'r' ? R"( class="r">)" : ">",
                      Html(row[i]), "</", tag, ">");
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

Chart CapacityChart(const Advice& advice) {
  Chart chart = {"Misses against capacity",
                 "capacity, in primitives",
                 {},
                 {{"oneDNN's cache", {}}, {"primcache", {}}}};
  std::vector<CurvePoint> curve = advice.curve;
  std::ranges::sort(curve, {}, &CurvePoint::capacity);
  for (const auto& [capacity, onednn, ours] : curve) {
    const bool marked = chart.points.size() % (curve.size() / 11 + 1) == 0;
    chart.points.push_back(marked ? FormatCount(capacity) : "");
    chart.lines[0].values.push_back(static_cast<double>(onednn.misses));
    chart.lines[1].values.push_back(static_cast<double>(ours.misses));
  }
  return chart;
}

// Most logs have no clock, so time is counted in look-ups.
Chart TimeChart(const Activity& activity) {
  const size_t total = activity.look_ups.size();
  const size_t spans = std::min<size_t>(total, 41);
  const std::vector<double> zeros(spans);
  Chart chart = {"Misses over time",
                 absl::StrCat("look-ups so far; a point for each ",
                              FormatCount(total / spans)),
                 std::vector<std::string>(spans),
                 {{"first sightings", zeros}, {"seen before", zeros}}};
  std::vector<bool> seen(activity.ops.size());
  for (size_t i = 0; i < total; ++i) {
    const auto [op, miss] = activity.look_ups[i];
    if (miss) ++chart.lines[seen[op] ? 1 : 0].values[i * spans / total];
    seen[op] = true;
  }
  if (!activity.knows_hits) chart.lines.pop_back();
  for (size_t i = 0; i < spans; i += 10)
    chart.points[i] = FormatCount(total * i / std::max<size_t>(spans - 1, 1));
  return chart;
}

std::string Page(const Advice& advice, const std::vector<std::string>& files) {
  const std::string title = Html(
      "primcache report: " +
      absl::StrJoin(files, ", ", [](std::string* out, const std::string& path) {
        *out += std::filesystem::path(DisplayName(path)).filename();
      }));
  std::string page = absl::StrCat(
      kHead, "<title>", title, "</title></head><body><h1>", title, "</h1>\n",
      HtmlTable(Headline(advice.activity), /*heading=*/false));
  for (const std::string& warning : advice.activity.damage.warnings)
    absl::StrAppend(&page, "<p>", Html(warning), "</p>\n");
  absl::StrAppend(&page, "<h2>What to do</h2>",
                  advice.recommendations.empty()
                      ? absl::StrCat("<p>", NoAdvice(advice), "</p>")
                      : "",
                  "<ol>\n");
  for (const Recommendation& one : advice.recommendations)
    absl::StrAppend(&page, "<li>", Html(one.text), "<code>", Html(one.setting),
                    "</code></li>\n");
  absl::StrAppend(&page, "</ol><section>", CapacityChart(advice).Svg(),
                  TimeChart(advice.activity).Svg(), "</section><p>",
                  Html(advice.check.verdict), "</p>\n",
                  HtmlTable(CurveTable(advice)));
  if (!advice.bucketing.empty())
    absl::StrAppend(&page, "<h2>Padding the input: ", Html(advice.input),
                    "</h2>", HtmlTable(BucketingTable(advice)));
  constexpr size_t kMostFamilies = 500;
  absl::StrAppend(
      &page, "<h2>", FormatCount(advice.families.size()), " families",
      advice.families.size() > kMostFamilies ? "; the largest" : "", "</h2>",
      HtmlTable(FamiliesTable(advice, kMostFamilies)), "</body></html>\n");
  return page;
}

}  // namespace

absl::Status Report(const AdviceOptions& options, const std::string& output) {
  RETURN_IF_ERROR(CheckIsNoInput(output, options.files));
  Advice advice;
  ASSIGN_OR_RETURN(advice, MakeAdvice(options));
  for (const std::string& warning : advice.activity.damage.warnings)
    Say(warning);
  return WriteOutput(output, Page(advice, options.files));
}

}  // namespace primcache::cli
