// One thread's slot for a plan, and the one place where instrumentation wraps a
// run.

#ifndef PRIMCACHE_RUNTIME_BINDING_H_
#define PRIMCACHE_RUNTIME_BINDING_H_

#include <vector>

#include "inspect/inspected_op.h"
#include "plan/execution.h"
#include "runtime/buffer_rules.h"
#include "runtime/call_state.h"
#include "trace/recorder.h"

namespace primcache::runtime {

class PlanSlot : public store::Slot {
 public:
  const ops::Plan& plan() const { return execution_.plan(); }

  // Whether the look-up that made the slot missed, until a run has reported
  // that.
  bool missed = false;

 protected:
  PlanSlot(Runtime& runtime, const ops::Plan& plan,
           std::span<const int> positions = {})
      : execution_(plan, positions),
        reference_calls_(runtime.notes().ReferenceCalls(plan.implementation)) {}

  // Runs the execution, whose arguments are in place.
  [[gnu::always_inline]] absl::Status RunPointed(Runtime& runtime,
                                                 Worker& worker,
                                                 const Buffer* buffers) {
    if (!execution_.direct() || reference_calls_ != nullptr ||
        trace::Collecting() || runtime.inspector().active() ||
        worker.asynchronous()) [[unlikely]] {
      return RunInFull(runtime, worker, buffers);
    }
    missed = false;
    return execution_.RunDirect(
        worker.stream_handle(),
        worker.ScratchpadOf(execution_.scratchpad_bytes()));
  }
  // The same, unseen by the profiler and the inspector.
  virtual absl::Status Execute(Worker& worker, const Buffer* buffers);
  // The run under way, for a dump or a comparison.
  virtual InspectedOp Inspect(const Buffer* buffers) const = 0;

  ops::Execution execution_;
  // Null unless its kernel is a reference one, beside which a shared write is
  // nothing.
  std::atomic<uint64_t>* const reference_calls_;
  // The packed weights of the run under way.
  absl::InlinedVector<store::Slot*, 2> packed_;

 private:
  absl::Status RunInFull(Runtime& runtime, Worker& worker,
                         const Buffer* buffers);

  trace::LabelCache label_;
};

// For a typed op.
class Binding : public PlanSlot {
 public:
  // `positions` says where each of the plan's operands is among the buffers.
  Binding(Runtime& runtime, const ops::Plan& plan,
          const std::vector<int>& positions, const BufferRules& rules);

  const BufferRules& rules() const { return rules_; }

  // For buffers that the rules accept.
  [[gnu::always_inline]] absl::Status Run(const CallState& state,
                                          const Buffer* buffers) {
    execution_.Point(buffers);
    return indirect_ ? RunIndirectly(state, buffers)
                     : RunPointed(state.runtime(), state.worker(), buffers);
  }

 protected:
  friend class SharedBinding;
  using Slots = std::vector<std::shared_ptr<store::Slot>>;

  // For a plan that must first find something.
  virtual absl::Status RunIndirectly(const CallState& state,
                                     const Buffer* buffers);
  // Finds the packed copies of registered weights. The caller holds the
  // worker's weights table, and `fresh` for those that were packed just now.
  absl::Status PointPacked(Runtime& runtime, Worker& worker,
                           const Buffer* buffers, Slots& fresh);

  bool indirect_;
  const BufferRules rules_;
  const std::vector<int> positions_;

 private:
  InspectedOp Inspect(const Buffer* buffers) const override;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BINDING_H_
