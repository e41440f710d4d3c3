#include "report/snapshot.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "inspect/inspected_op.h"
#include "nlohmann/json.hpp"
#include "report/explain.h"
#include "runtime/cached.h"

namespace primcache::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr size_t kMostOps = 200;

Json Limit(size_t limit) { return limit == kUnlimited ? Json() : Json(limit); }
double Seconds(std::chrono::duration<double> time) { return time.count(); }

Json WithCounters(const Counters& counters, Json object = Json::object()) {
  object.update({{"hits", counters.hits},
                 {"misses", counters.misses},
                 {"compiles", counters.compiles},
                 {"recompiles", counters.recompiles},
                 {"evictions", counters.evictions},
                 {"compile_seconds", Seconds(counters.compile_time)}});
  return object;
}

Json List(const auto& items, auto convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

void AddCounters(const Stats& stats, Json& json) {
  json["total"] = WithCounters(stats.total);
  json["by_kind"] = List(stats.by_kind, [](const auto& kind) {
    return WithCounters(kind.second, {{"kind", Name(kind.first)}});
  });
  json["by_session"] = List(stats.by_session, [](const auto& item) {
    const auto& [id, session] = item;
    return WithCounters(session.counters,
                        {{"session", id},
                         {"entries", session.entries},
                         {"bytes", session.bytes},
                         {"budget_bytes", Limit(session.budget_bytes)}});
  });
}

bool RepacksWeights(const plan::Plan& plan) {
  return std::ranges::any_of(plan.loops, [&](const plan::Loop& loop) {
    return std::ranges::any_of(loop.steps, [&](const plan::Step& step) {
      return step.primitive != nullptr && step.primitive->copied_bytes > 0 &&
             step.places[0].in == plan::Place::In::kOperand &&
             plan.signature.operands[step.places[0].index].arg == Arg::kWeights;
    });
  });
}

// Those that are flagged come first, and then the most used.
Json Ops(std::vector<store::Listed> cached) {
  std::erase_if(cached, [](const store::Listed& listed) {
    return runtime::CachedPlan::In(*listed.node) == nullptr;
  });
  std::ranges::sort(cached, std::greater(), [](const store::Listed& listed) {
    const plan::Plan& plan = runtime::CachedPlan::Of(*listed.node->value);
    return std::pair(
        ops::IsReference(plan.summary.implementation) || RepacksWeights(plan),
        listed.uses);
  });
  cached.resize(std::min(cached.size(), kMostOps));
  return List(cached, [](const store::Listed& listed) -> Json {
    const plan::Plan& plan = runtime::CachedPlan::Of(*listed.node->value);
    const trace::Label label = inspect::LabelOf(plan);
    return {{"kind", label.name},
            {"signature", label.signature},
            {"implementation", label.implementation},
            {"device", label.device},
            {"threads", plan.target.threads},
            {"uses", listed.uses},
            {"bytes", listed.node->bytes.load()},
            {"compile_seconds", Seconds(listed.node->make_time)},
            {"repacks_weights", RepacksWeights(plan)}};
  });
}

}  // namespace

std::string SnapshotJson(runtime::Runtime& runtime, bool last,
                         const std::optional<Stats>& inherited) {
  const Stats stats = runtime.Report();
  const std::vector<store::Miss> misses = runtime.store().RecentMisses();
  const std::vector<store::Listed> cached = runtime.store().List();
  const auto now = std::chrono::steady_clock::now();
  Json json = {
      {"primcache_snapshot", kFormatVersion},
      {"process", getpid()},
      {"context", runtime.id()},
      {"time", Seconds(std::chrono::system_clock::now().time_since_epoch())},
      {"interval_seconds", Seconds(std::chrono::milliseconds(
                               runtime.settings().stats_interval_ms))},
      {"last", last},
      {"primitives", stats.primitives},
      {"entries", stats.entries},
      {"capacity", Limit(stats.capacity)},
      {"budget_bytes", Limit(stats.budget_bytes)},
      {"onednn_cache_capacity", stats.onednn_cache_capacity},
      {"onednn_cache_undercuts_budget", stats.onednn_cache_undercuts_budget},
      {"onednn_cache_set_by_host", stats.onednn_cache_set_by_host},
      {"sizes_learnt", stats.sizes_learnt}};
  json["bytes"] = {{"total", stats.bytes.total()},
                   {"primitives", stats.bytes.primitives},
                   {"scratchpads", stats.bytes.scratchpads},
                   {"front_tables", stats.bytes.front_tables},
                   {"sessions", stats.bytes.sessions},
                   {"onednn_cache", stats.bytes.onednn_cache},
                   {"pinned", stats.bytes.pinned}};
  json["weights"] = {{"packs", stats.weights.packs},
                     {"evictions", stats.weights.evictions},
                     {"pack_seconds", Seconds(stats.weights.pack_time)},
                     {"bytes", stats.weights.bytes},
                     {"kept_bytes", stats.weights.kept_bytes},
                     {"mapped_bytes", stats.weights.mapped_bytes},
                     {"budget_bytes", Limit(stats.weights.budget_bytes)}};
  json["ahead"] = {{"compiles", stats.ahead.compiles},
                   {"compile_seconds", Seconds(stats.ahead.compile_time)},
                   {"stand_in_calls", stats.ahead.stand_in_calls},
                   {"pending", stats.ahead.pending}};
  const VerifyStats& trials = stats.verification;
  json["verification"] = {{"forms", trials.forms},
                          {"wrong", trials.wrong},
                          {"seconds", Seconds(trials.time)}};
  json["verification"]["passed_over"] =
      List(trials.passed_over, [](const auto& kernel) -> Json {
        return {{"implementation", kernel.implementation},
                {"signature", kernel.signature}};
      });
  json["shapes"] = {{"shared_plans", stats.shapes.shared_plans},
                    {"promotions", stats.shapes.promotions},
                    {"unshared", stats.shapes.unshared}};
  json["reference_calls"] = stats.reference_calls;
  json["float_layers"] = List(stats.float_layers, [](const FloatLayer& layer) {
    return Json{{"weights", layer.weights},
                {"error", std::min(layer.error, 1e9)}};
  });
  AddCounters(stats, json);
  if (inherited) AddCounters(*inherited, json["inherited"]);
  json["ops"] = Ops(cached);
  json["recent_misses"] = List(misses, [&](const store::Miss& miss) -> Json {
    return {{"signature", OpOf(miss.key)},
            {"session", miss.session},
            {"seconds_ago", Seconds(now - miss.when)},
            {"compile_seconds", Seconds(miss.compile_time)},
            {"why", Explain(miss, cached)}};
  });
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace primcache::report
