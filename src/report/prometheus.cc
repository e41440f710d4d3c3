// Statistics in Prometheus's text format. Every label's value is a number, or a
// name of ours or of oneDNN's, so none needs escaping.

#include <chrono>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/snapshot.h"

namespace primcache::report {
namespace {

class Exposition {
 public:
  // Starts a metric, which is a counter if its name says so.
  Exposition& Metric(std::string_view name, std::string_view help) {
    name_ = absl::StrCat("primcache_", name);
    absl::StrAppend(&text_, "# HELP ", name_, " ", help, "\n# TYPE ", name_,
                    name.ends_with("_total") ? " counter\n" : " gauge\n");
    return *this;
  }

  template <typename T>
  Exposition& Sample(T value, std::string_view label = {},
                     const absl::AlphaNum& is = "") {
    absl::StrAppend(
        &text_, name_,
        label.empty() ? "" : absl::StrCat("{", label, "=\"", is, "\"}"), " ",
        Text(value), "\n");
    return *this;
  }

  std::string Take() { return std::move(text_); }

 private:
  static std::string Text(uint64_t count) {
    return count == kUnlimited ? "+Inf" : absl::StrCat(count);
  }
  static std::string Text(std::chrono::nanoseconds time) {
    return absl::StrFormat("%.9f", std::chrono::duration<double>(time).count());
  }

  std::string name_;
  std::string text_;
};

}  // namespace

std::string PrometheusText(const Stats& stats) {
  Exposition out;
  const auto by_kind = [&](std::string_view name, std::string_view help,
                           auto member) {
    out.Metric(name, help);
    for (const auto& [kind, counters] : stats.by_kind)
      out.Sample(counters.*member, "kind", Name(kind));
  };
  by_kind("hits_total", "Calls that found an entry.", &Counters::hits);
  by_kind("misses_total", "Calls that made an entry.", &Counters::misses);
  by_kind("compiles_total", "Primitives compiled.", &Counters::compiles);
  by_kind("recompiles_total", "Compiles of what a limit had evicted.",
          &Counters::recompiles);
  by_kind("evictions_total", "Primitives that a limit pushed out.",
          &Counters::evictions);
  by_kind("compile_seconds_total", "Time spent compiling.",
          &Counters::compile_time);

  // A session for each request must not make a series for each.
  const auto by_session = [&](std::string_view name, std::string_view help,
                              auto value) {
    out.Metric(name, help);
    size_t left = 64;
    for (const auto& [id, session] : stats.by_session) {
      if (left-- == 0) break;
      out.Sample(value(session), "session", id);
    }
  };
  by_session("session_hits_total", "Hits in a session.",
             [](const SessionStats& of) { return of.counters.hits; });
  by_session("session_misses_total", "Misses in a session.",
             [](const SessionStats& of) { return of.counters.misses; });
  by_session("session_bytes", "Memory that a session uses, shared or not.",
             [](const SessionStats& of) { return of.bytes; });

  out.Metric("sessions", "Sessions in the statistics.")
      .Sample(stats.by_session.size());
  out.Metric("primitives", "Compiled primitives cached.")
      .Sample(stats.primitives);
  out.Metric("entries", "Entries in all sessions.").Sample(stats.entries);
  out.Metric("capacity", "The most primitives to keep.").Sample(stats.capacity);
  out.Metric("bytes", "Memory charged to the budget.")
      .Sample(stats.bytes.primitives, "part", "primitives")
      .Sample(stats.bytes.scratchpads, "part", "scratchpads")
      .Sample(stats.bytes.front_tables, "part", "front_tables")
      .Sample(stats.bytes.sessions, "part", "sessions")
      .Sample(stats.bytes.onednn_cache, "part", "onednn_cache");
  out.Metric("budget_bytes", "The budget.").Sample(stats.budget_bytes);
  out.Metric("pinned_bytes", "Memory evicted but still in use.")
      .Sample(stats.bytes.pinned);
  out.Metric("weight_packs_total", "Registered weights packed.")
      .Sample(stats.weights.packs);
  out.Metric("weight_evictions_total", "Packed weights evicted.")
      .Sample(stats.weights.evictions);
  out.Metric("weight_pack_seconds_total", "Time spent packing.")
      .Sample(stats.weights.pack_time);
  out.Metric("weight_bytes", "Memory of packed weights.")
      .Sample(stats.weights.bytes);
  out.Metric("weight_kept_bytes", "Packed weights that replace their values.")
      .Sample(stats.weights.kept_bytes);
  out.Metric("weight_mapped_bytes", "Packed weights mapped from a file.")
      .Sample(stats.weights.mapped_bytes);
  out.Metric("weight_budget_bytes", "The budget for packed weights.")
      .Sample(stats.weights.budget_bytes);
  out.Metric("ahead_compiles_total", "Compiles off the request path.")
      .Sample(stats.ahead.compiles);
  out.Metric("stand_in_calls_total", "Calls that did not wait for a compile.")
      .Sample(stats.ahead.stand_in_calls);
  out.Metric("onednn_cache_capacity", "The capacity of oneDNN's own cache.")
      .Sample(stats.onednn_cache_capacity);
  out.Metric("onednn_cache_set_by_host", "1 if the host has set that capacity.")
      .Sample(size_t{stats.onednn_cache_set_by_host});
  out.Metric("mismatches_total", "Ops that differed from the reference.")
      .Sample(stats.comparisons.mismatched);
  out.Metric("forms_checked_total", "Trials of a kernel for a form of op.")
      .Sample(stats.verification.forms);
  out.Metric("kernels_passed_over_total", "Trials that a kernel failed.");
  std::map<std::string_view, uint64_t> wrong;
  for (const auto& kernel : stats.verification.passed_over)
    ++wrong[kernel.implementation];
  for (const auto& [name, count] : wrong)
    out.Sample(count, "implementation", name);
  out.Metric("reference_calls_total", "Calls that ran on a reference kernel.");
  for (const auto& [name, calls] : stats.reference_calls)
    out.Sample(calls, "implementation", name);
  out.Metric("shared_plans_total", "Shapes that were served with no compile.")
      .Sample(stats.shapes.shared_plans);
  out.Metric("promotions_total", "Shapes that then got their own primitive.")
      .Sample(stats.shapes.promotions);
  out.Metric("float_layers",
             "Layers that int8 would harm, which stay in float.")
      .Sample(stats.float_layers.size());
  out.Metric("unshared_misses_total", "Misses of ops that cannot be shared.");
  for (const auto& [why, misses] : stats.shapes.unshared)
    out.Sample(misses, "reason", why);
  return out.Take();
}

}  // namespace primcache::report
