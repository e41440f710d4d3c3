// Where the runtime meets the profiler and the inspector.

#ifndef PRIMCACHE_RUNTIME_OBSERVE_H_
#define PRIMCACHE_RUNTIME_OBSERVE_H_

#include <utility>

#include "absl/functional/function_ref.h"
#include "plan/submission.h"
#include "runtime/inspected_op.h"
#include "runtime/runtime.h"
#include "trace/device_profiler.h"
#include "trace/recorder.h"

namespace primcache::runtime {

// A thread's slot for a plan.
struct PlanSlot : store::Slot {
  // Whether the look-up that made the slot missed, until an execution has
  // reported that.
  bool missed = false;
  trace::LabelCache label;
};

inline bool IsObserved(Runtime& runtime) {
  if (trace::Collecting()) [[unlikely]] {
    return true;
  }
  return runtime.inspector().active();
}

using ops::StreamCopySpan;
using ops::Submission;

template <typename Describe, typename Execute>
absl::Status RunObserved(Runtime& runtime, Worker& worker, PlanSlot& slot,
                         const ops::Plan& plan, Describe describe,
                         Execute execute) {
  const auto traced = [&] {
    const trace::ExecSpan span(
        slot.label, [&] { return LabelOf(plan); }, this_thread.session,
        std::exchange(slot.missed, false), worker.leaves_work_in_flight());
    return execute();
  };
  return runtime.inspector().active()
             ? runtime.inspector().Run(plan.signature.kind, worker.stream(),
                                       describe, traced)
             : traced();
}

// Runs `compile`, which makes a CachedPlan, and records it.
absl::StatusOr<store::Made> TraceCompile(
    absl::FunctionRef<absl::StatusOr<store::Made>()> compile);
// Records a change in the size of the cache.
void TraceCacheBytes(Runtime& runtime);
// For the main store.
void TraceEviction(const store::Node& node);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_OBSERVE_H_
