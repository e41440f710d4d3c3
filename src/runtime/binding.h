// One thread's slot for a plan, and the one place where instrumentation wraps a
// run.

#ifndef PRIMCACHE_RUNTIME_BINDING_H_
#define PRIMCACHE_RUNTIME_BINDING_H_

#include <vector>

#include "inspect/inspected_op.h"
#include "plan/execution.h"
#include "runtime/buffer_rules.h"
#include "runtime/runtime.h"
#include "trace/recorder.h"

namespace primcache::runtime {

class PlanSlot : public store::Slot {
 public:
  const ops::Plan& plan() const { return execution_.plan(); }

  // Whether the look-up that made the slot missed, until a run has reported
  // that.
  bool missed = false;

 protected:
  explicit PlanSlot(const ops::Plan& plan, std::span<const int> positions = {})
      : execution_(plan, positions) {}

  // Runs the execution, whose arguments are in place.
  [[gnu::always_inline]] absl::Status RunPointed(Runtime& runtime,
                                                 Worker& worker,
                                                 const Buffer* buffers) {
    if (!execution_.direct() || trace::Collecting() ||
        runtime.inspector().active() || worker.asynchronous()) [[unlikely]] {
      return RunInFull(runtime, worker, buffers);
    }
    missed = false;
    return execution_.RunDirect(
        worker.stream_handle(),
        worker.ScratchpadOf(execution_.scratchpad_bytes()));
  }
  // The run under way, for a dump or a comparison.
  virtual InspectedOp Inspect(const Buffer* buffers) const = 0;

  ops::Execution execution_;
  // The packed weights of the run under way.
  absl::InlinedVector<store::Slot*, 2> packed_;

 private:
  absl::Status RunInFull(Runtime& runtime, Worker& worker,
                         const Buffer* buffers);

  trace::LabelCache label_;
};

// For a typed op.
class Binding final : public PlanSlot {
 public:
  // `positions` says where each of the plan's operands is among the buffers.
  Binding(const ops::Plan& plan, const std::vector<int>& positions,
          const BufferRules& rules);

  const BufferRules& rules() const { return rules_; }

  // For buffers that the rules accept.
  [[gnu::always_inline]] absl::Status Run(Runtime& runtime, Worker& worker,
                                          const Buffer* buffers) {
    execution_.Point(buffers);
    return packed_.empty() ? RunPointed(runtime, worker, buffers)
                           : RunPacked(runtime, worker, buffers);
  }

 private:
  absl::Status RunPacked(Runtime& runtime, Worker& worker,
                         const Buffer* buffers);
  InspectedOp Inspect(const Buffer* buffers) const override;

  const BufferRules rules_;
  const std::vector<int> positions_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BINDING_H_
