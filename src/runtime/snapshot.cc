#include "runtime/snapshot.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "plan/choice.h"
#include "runtime/explain.h"
#include "runtime/inspected_op.h"
#include "runtime/site.h"
#include "trace/json_text.h"

namespace primcache::runtime {
namespace {

using trace::Json;

constexpr int kFormatVersion = 1;
constexpr size_t kMostOps = 200;

// The values are JSON already.
using Members = std::vector<std::pair<std::string_view, std::string>>;

std::string Object(const Members& members) {
  return absl::StrCat("{",
                      absl::StrJoin(members, ",",
                                    [](std::string* out, const auto& member) {
                                      absl::StrAppend(out, Json(member.first),
                                                      ":", member.second);
                                    }),
                      "}");
}

std::string List(const std::vector<std::string>& items) {
  return absl::StrCat("[\n", absl::StrJoin(items, ",\n"), "]");
}

std::string Count(uint64_t count) { return absl::StrCat(count); }
std::string Limit(size_t limit) {
  return limit == kUnlimited ? "null" : Count(limit);
}
std::string Flag(bool flag) { return flag ? "true" : "false"; }
std::string Seconds(std::chrono::duration<double> time) {
  return Json(time.count());
}

std::string WithCounters(const Counters& counters, Members members = {}) {
  members.insert(members.end(),
                 {{"hits", Count(counters.hits)},
                  {"misses", Count(counters.misses)},
                  {"compiles", Count(counters.compiles)},
                  {"recompiles", Count(counters.recompiles)},
                  {"evictions", Count(counters.evictions)},
                  {"compile_seconds", Seconds(counters.compile_time)}});
  return Object(members);
}

std::string Kinds(const Stats& stats) {
  std::vector<std::string> kinds;
  kinds.reserve(stats.by_kind.size());
  for (const auto& [kind, counters] : stats.by_kind)
    kinds.push_back(WithCounters(counters, {{"kind", Json(Name(kind))}}));
  return List(kinds);
}

std::string Sessions(const Stats& stats) {
  std::vector<std::string> sessions;
  sessions.reserve(stats.by_session.size());
  for (const auto& [id, session] : stats.by_session) {
    sessions.push_back(WithCounters(
        session.counters, {{"session", Json(id)},
                           {"entries", Count(session.entries)},
                           {"bytes", Count(session.bytes)},
                           {"budget_bytes", Limit(session.budget_bytes)}}));
  }
  return List(sessions);
}

std::string Verification(const VerifyStats& stats) {
  std::vector<std::string> kernels;
  kernels.reserve(stats.passed_over.size());
  for (const auto& [implementation, signature] : stats.passed_over)
    kernels.push_back(Object({{"implementation", Json(implementation)},
                              {"signature", Json(signature)}}));
  return Object({{"forms", Count(stats.forms)},
                 {"wrong", Count(stats.wrong)},
                 {"seconds", Seconds(stats.time)},
                 {"passed_over", List(kernels)}});
}

bool RepacksWeights(const ops::Plan& plan) {
  return std::ranges::any_of(plan.steps, [&](const ops::Plan::Step& step) {
    if (step.copied_bytes == 0) return false;
    const ops::Plan::Memory& from = plan.memories[step.arguments[0].second];
    return from.source == ops::Plan::Memory::Source::kOperand &&
           plan.signature.operands[from.operand].arg == Arg::kWeights;
  });
}

// Those that are flagged come first, and then the most used.
std::string Ops(std::span<const store::Listed> cached) {
  struct Op {
    const store::Listed* listed;
    const ops::Plan* plan;
    std::pair<bool, uint64_t> rank;
  };
  std::vector<Op> ranked;
  for (const store::Listed& listed : cached) {
    if (const ops::Plan* plan = CachedPlan::In(*listed.node))
      ranked.push_back(
          {&listed,
           plan,
           {ops::IsReference(plan->implementation) || RepacksWeights(*plan),
            listed.uses}});
  }
  std::ranges::sort(ranked, std::greater(), &Op::rank);
  ranked.resize(std::min(ranked.size(), kMostOps));
  std::vector<std::string> items;
  for (const auto& [listed, plan, rank] : ranked) {
    const trace::Label label = LabelOf(*plan);
    items.push_back(
        Object({{"kind", Json(label.name)},
                {"signature", Json(label.signature)},
                {"implementation", Json(label.implementation)},
                {"device", Json(label.device)},
                {"threads", Count(plan->target.threads)},
                {"uses", Count(listed->uses)},
                {"bytes", Count(listed->node->bytes)},
                {"compile_seconds", Seconds(listed->node->make_time)},
                {"repacks_weights", Flag(RepacksWeights(*plan))}}));
  }
  return List(items);
}

std::string Misses(const std::vector<store::Miss>& misses,
                   std::span<const store::Listed> cached) {
  const auto now = std::chrono::steady_clock::now();
  std::vector<std::string> items;
  items.reserve(misses.size());
  for (const store::Miss& miss : misses) {
    items.push_back(Object({{"signature", Json(OpOf(miss.key))},
                            {"session", Json(miss.session)},
                            {"seconds_ago", Seconds(now - miss.when)},
                            {"compile_seconds", Seconds(miss.compile_time)},
                            {"why", Json(Explain(miss, cached))}}));
  }
  return List(items);
}

}  // namespace

std::string SnapshotJson(Runtime& runtime, bool last) {
  const Stats stats = runtime.Report();
  const std::vector<store::Miss> misses = runtime.store().RecentMisses();
  const std::vector<store::Listed> cached = runtime.store().List();
  const MemoryStats& bytes = stats.bytes;
  return Object(
             {{"primcache_snapshot", Count(kFormatVersion)},
              {"process", Count(getpid())},
              {"context", Count(runtime.id())},
              {"time",
               Seconds(std::chrono::system_clock::now().time_since_epoch())},
              {"interval_seconds", Seconds(std::chrono::milliseconds(
                                       runtime.settings().stats_interval_ms))},
              {"last", Flag(last)},
              {"total", WithCounters(stats.total)},
              {"primitives", Count(stats.primitives)},
              {"entries", Count(stats.entries)},
              {"capacity", Limit(stats.capacity)},
              {"budget_bytes", Limit(stats.budget_bytes)},
              {"onednn_cache_capacity", Count(stats.onednn_cache_capacity)},
              {"onednn_cache_undercuts_budget",
               Flag(stats.onednn_cache_undercuts_budget)},
              {"bytes", Object({{"total", Count(bytes.total())},
                                {"primitives", Count(bytes.primitives)},
                                {"scratchpads", Count(bytes.scratchpads)},
                                {"front_tables", Count(bytes.front_tables)},
                                {"sessions", Count(bytes.sessions)},
                                {"pinned", Count(bytes.pinned)}})},
              {"weights",
               Object({{"packs", Count(stats.weights.packs)},
                       {"evictions", Count(stats.weights.evictions)},
                       {"pack_seconds", Seconds(stats.weights.pack_time)},
                       {"bytes", Count(stats.weights.bytes)},
                       {"budget_bytes", Limit(stats.weights.budget_bytes)}})},
              {"ahead",
               Object({{"compiles", Count(stats.ahead.compiles)},
                       {"compile_seconds", Seconds(stats.ahead.compile_time)},
                       {"stand_in_calls", Count(stats.ahead.stand_in_calls)},
                       {"pending", Count(stats.ahead.pending)}})},
              {"verification", Verification(stats.verification)},
              {"sizes_learnt", Count(stats.sizes_learnt)},
              {"by_kind", Kinds(stats)},
              {"by_session", Sessions(stats)},
              {"ops", Ops(cached)},
              {"recent_misses", Misses(misses, cached)}}) +
         "\n";
}

}  // namespace primcache::runtime
