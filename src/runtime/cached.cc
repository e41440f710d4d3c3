#include "runtime/cached.h"

#include "compose/planner.h"
#include "device/team.h"
#include "inspect/inspected_op.h"
#include "process/exit.h"
#include "signature/errors.h"
#include "trace/recorder.h"

namespace primcache::runtime {

absl::StatusOr<store::Made> MakePlan(
    Runtime& runtime, CompileStep compile,
    const std::optional<Cached::Label>& label) {
  const int64_t began = trace::Collecting() ? trace::Now() : 0;
  auto cached = std::make_shared<CachedPlan>();
  cached->label = label;
  ASSIGN_OR_RETURN(cached->plan, device::Guard(compile));
  const ops::Plan& plan = cached->plan;
  const ops::SizeLearner::Weight weight =
      runtime.sizes().Weigh({cached, &plan}, runtime.store().budget_bytes());
  cached->ratio = weight.ratio;
  const size_t bytes = weight.bytes * runtime.settings().estimate_percent / 100;
  if (!plan.steps.empty() && !plan.HasPrimitives())
    return store::Made{cached, bytes, 0, /*compiled=*/false, plan.trial_time};
  if (began != 0) {
    const int64_t start = began + plan.trial_time.count();
    trace::Record({.category = trace::Category::kCompile,
                   .start = start,
                   .duration = trace::Now() - start,
                   .session = this_thread.session,
                   .bytes = static_cast<int64_t>(bytes)},
                  [&] { return LabelOf(plan); });
  }
  // The descriptor that a primitive is made from is as large as itself.
  return store::Made{cached, bytes, bytes, true, plan.trial_time};
}

absl::StatusOr<store::Prepared> PreparePlan(Runtime& runtime,
                                            store::KeyView key, int threads,
                                            store::Purpose purpose,
                                            CompileStep compile) {
  purpose.thread = ThreadRecord::Get().token;
  return runtime.store().Prepare(
      key, static_cast<OpKind>(key.words[0]), purpose, [&] {
        return device::CompileFor(threads,
                                  [&] { return MakePlan(runtime, compile); });
      });
}

absl::StatusOr<store::Prepared> CompileAhead(Runtime& runtime,
                                             const Signature& signature,
                                             const ops::Target& target,
                                             store::Purpose purpose) {
  const process::LongSection section;
  RETURN_IF_ERROR(process::MayWorkInBackground());
  absl::StatusOr<store::Prepared> prepared = PreparePlan(
      runtime, View(TypedKey(signature, target.bits())), target.threads,
      purpose,
      [&] { return ops::CompileExact(signature, target, runtime.verifier()); });
  TraceCacheBytes(runtime);
  return prepared;
}

void ChargeLearntSizes(Runtime& runtime) {
  runtime.store().Reweigh([&](const store::Node& node) -> size_t {
    const CachedPlan* cached = CachedPlan::In(node);
    if (cached == nullptr || cached->ratio == nullptr || *cached->ratio == 0)
      return node.bytes;
    return static_cast<size_t>(*cached->ratio *
                               static_cast<double>(cached->plan.bytes)) *
           runtime.settings().estimate_percent / 100;
  });
}

void TraceCacheBytes(Runtime& runtime) {
  if (!trace::Collecting()) return;
  trace::Record(
      {.category = trace::Category::kCacheBytes,
       .start = trace::Now(),
       .bytes = static_cast<int64_t>(runtime.store().Charged())},
      [&] {
        return trace::Label{absl::StrCat("primcache context ", runtime.id())};
      });
}

void TraceEviction(const store::Node& node) {
  if (!trace::Collecting()) return;
  // This runs in a destructor, where running out of memory must not throw.
  device::Guard([&] {
    trace::Record({.category = trace::Category::kEvict,
                   .start = trace::Now(),
                   .session = this_thread.session,
                   .bytes = static_cast<int64_t>(node.bytes)},
                  [&] {
                    const CachedPlan* cached = CachedPlan::In(node);
                    return cached != nullptr ? LabelOf(cached->plan)
                                             : trace::Label{"blob"};
                  });
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace primcache::runtime
