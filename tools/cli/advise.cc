#include "cli/advise.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/json.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

double PaddingShare(const Advice& advice, const Bucketing& bucketing) {
  const double seconds = advice.activity.total.execute_seconds;
  return seconds > 0 ? bucketing.padding_seconds / seconds : 0;
}

Json FamilyAsJson(const Family& family) {
  Json sizes = Json::array();
  for (const VaryingSize& size : family.sizes)
    sizes.push_back(
        {{"name", size.name}, {"least", size.least}, {"most", size.most}});
  return {{"pattern", family.pattern},
          {"signatures", family.members.size()},
          {"varying", sizes},
          {"executions", family.totals.executions},
          {"compile_seconds", family.totals.compile_seconds},
          {"estimated_bytes", family.bytes}};
}

std::string AsText(const Advice& advice) {
  std::string text = absl::StrCat(
      CurveTable(advice).Text(), Paragraph(advice.check.verdict), "\n",
      FormatCount(advice.activity.distinct_signatures), " signatures in ",
      FormatCount(advice.families.size()), " families; the largest:\n",
      FamiliesTable(advice, 5).Text());
  if (!advice.bucketing.empty())
    absl::StrAppend(&text, "\n",
                    Paragraph("Padding the input (" + advice.input + "):"),
                    BucketingTable(advice).Text());
  const Sharing& shared = advice.sharing;
  absl::StrAppend(
      &text, "\n",
      Paragraph(absl::StrCat(
          "With shared shapes: ", FormatCount(shared.compiles),
          " compiles and about ", FormatBytes(shared.bytes), ". ",
          FormatCount(shared.shared_signatures),
          " signatures would share primitives, and ",
          FormatCount(shared.unshared_signatures), " would keep their own.")));
  return absl::StrCat(text, "\n", RecommendationsAsText(advice));
}

}  // namespace

std::string AdviceAsJson(const Advice& advice) {
  const ModelCheck& check = advice.check;
  Json json = {{"curve", Json::array()},
               {"model",
                {{"exact", check.checked ? Json(check.exact()) : Json()},
                 {"capacity", check.capacity},
                 {"predicted_misses",
                  check.checked ? Json(check.predicted_misses) : Json()},
                 {"logged_misses",
                  check.checked ? Json(advice.activity.total.misses) : Json()},
                 {"nested_hidden", check.nested_hidden},
                 {"verdict", check.verdict}}},
               {"distinct_signatures", advice.activity.distinct_signatures},
               {"skipped_lines", advice.activity.damage.skipped_lines()},
               {"families", Json::array()},
               {"input", advice.input},
               {"bucketing", Json::array()},
               {"shared",
                {{"shared_signatures", advice.sharing.shared_signatures},
                 {"unshared_signatures", advice.sharing.unshared_signatures},
                 {"compiles", advice.sharing.compiles},
                 {"estimated_bytes", advice.sharing.bytes}}},
               {"recommendations", Json::array()}};
  for (const auto& [capacity, onednn, ours] : advice.curve) {
    json["curve"].push_back({{"capacity", capacity},
                             {"onednn_misses", onednn.misses},
                             {"primcache_misses", ours.misses},
                             {"onednn_bytes", onednn.peak_bytes},
                             {"primcache_bytes", ours.peak_bytes}});
  }
  for (const Family& family : advice.families)
    json["families"].push_back(FamilyAsJson(family));
  for (const Bucketing& one : advice.bucketing) {
    json["bucketing"].push_back(
        {{"multiple", one.multiple},
         {"signatures", one.signatures},
         {"onednn_misses", one.onednn_misses},
         {"estimated_bytes", one.bytes},
         {"compile_seconds_saved", one.compile_seconds_saved},
         {"padding_seconds", one.padding_seconds},
         {"padding_share", PaddingShare(advice, one)}});
  }
  for (const Recommendation& one : advice.recommendations) {
    json["recommendations"].push_back({{"topic", one.topic},
                                       {"text", one.text},
                                       {"setting", one.setting},
                                       {"seconds_saved", one.seconds_saved},
                                       {"bytes_saved", one.bytes_saved}});
  }
  return ToText(json);
}

std::string RecommendationsAsText(const Advice& advice) {
  if (advice.recommendations.empty()) return Paragraph(NoAdvice(advice));
  std::string text;
  int number = 0;
  for (const Recommendation& one : advice.recommendations)
    absl::StrAppend(&text, Paragraph(absl::StrCat(++number, ". ", one.text)),
                    "     ", Printable(one.setting), "\n");
  return text;
}

std::string_view NoAdvice(const Advice& advice) {
  return advice.activity.knows_times
             ? "Nothing here is worth changing."
             : "The log has no times, so no gain in time can be predicted.";
}

Table CurveTable(const Advice& advice) {
  Table table("rrrrr");
  table.Add(
      {"capacity", "oneDNN misses", "memory", "primcache misses", "memory"});
  for (const auto& [capacity, onednn, ours] : advice.curve)
    table.Add({FormatCount(capacity), FormatCount(onednn.misses),
               FormatBytes(onednn.peak_bytes), FormatCount(ours.misses),
               FormatBytes(ours.peak_bytes)});
  return table;
}

Table FamiliesTable(const Advice& advice, size_t most_rows) {
  Table table("rrll");
  table.Add({"signatures", "memory", "what varies", "op"});
  for (const Family& family :
       std::span(advice.families)
           .first(std::min(most_rows, advice.families.size())))
    table.Add({FormatCount(family.members.size()), FormatBytes(family.bytes),
               Clipped(SizesText(family), 60), Clipped(family.pattern, 110)});
  return table;
}

Table BucketingTable(const Advice& advice) {
  Table table("rrrrrr");
  table.Add({"to a multiple of", "signatures", "misses", "memory",
             "compiling saved", "work added"});
  for (const Bucketing& one : advice.bucketing) {
    table.Add({absl::StrCat(one.multiple), FormatCount(one.signatures),
               FormatCount(one.onednn_misses), FormatBytes(one.bytes),
               FormatSeconds(one.compile_seconds_saved),
               absl::StrCat(FormatSeconds(one.padding_seconds), " (",
                            FormatShare(PaddingShare(advice, one)), ")")});
  }
  return table;
}

absl::Status Advise(const AdviceOptions& options, bool json) {
  Advice advice;
  ASSIGN_OR_RETURN(advice, MakeAdvice(options));
  for (const std::string& warning : advice.activity.damage.warnings)
    Say(warning);
  std::cout << (json ? AdviceAsJson(advice) : AsText(advice));
  return absl::OkStatus();
}

}  // namespace primcache::cli
