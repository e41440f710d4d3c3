#include "runtime/binding.h"

#include <memory>
#include <mutex>

#include "runtime/weights.h"
#include "signature/errors.h"

namespace primcache::runtime {

absl::Status PlanSlot::Execute(Worker& worker, const Buffer* /*buffers*/) {
  if (reference_calls_ != nullptr) ++*reference_calls_;
  const device::Scratchpad& scratchpad =
      worker.ScratchpadOf(execution_.scratchpad_bytes());
  if (execution_.direct() && !worker.asynchronous())
    return execution_.RunDirect(worker.stream_handle(), scratchpad);
  return execution_.Run(worker.stream(), scratchpad, [&] {
    ops::Execution::Owners owners = {node, worker.scratchpad_charge()};
    for (const store::Slot* weights : packed_) owners.push_back(weights->node);
    return owners;
  });
}

absl::Status PlanSlot::RunInFull(Runtime& runtime, Worker& worker,
                                 const Buffer* buffers) {
  const auto run = [&] {
    const trace::ExecSpan span(
        label_, [&] { return LabelOf(plan()); }, this_thread.session,
        std::exchange(missed, false), worker.leaves_work_in_flight());
    absl::Status status = Execute(worker, buffers);
    status.Update(worker.WaitIfOwnStream());
    return status;
  };
  if (!runtime.inspector().active()) return run();
  return runtime.inspector().Run(
      plan().signature.kind, worker.stream(), [&] { return Inspect(buffers); },
      run);
}

Binding::Binding(Runtime& runtime, const ops::Plan& plan,
                 const std::vector<int>& positions, const BufferRules& rules)
    : PlanSlot(runtime, plan, positions),
      indirect_(!execution_.packed().empty()),
      rules_(rules),
      positions_(positions) {
  packed_.resize(execution_.packed().size());
  bytes = sizeof(*this) + execution_.bytes();
}

absl::Status Binding::PointPacked(Runtime& runtime, Worker& worker,
                                  const Buffer* buffers, Slots& fresh) {
  store::Slot** slot = packed_.data();
  for (ops::Execution::Pointer& pointer : execution_.packed()) {
    const Registration& weights = *buffers[pointer.position].registration;
    const auto& packing = plan().memories[pointer.index].packing;
    if (*slot = FindPacked(runtime, worker, weights, *packing);
        *slot == nullptr) [[unlikely]] {
      ASSIGN_OR_RETURN(fresh.emplace_back(),
                       Pack(runtime, worker, weights, packing));
      *slot = fresh.back().get();
    }
    pointer.Set(static_cast<PackedSlot*>(*slot++)->data);
  }
  return absl::OkStatus();
}

absl::Status Binding::RunIndirectly(const CallState& state,
                                    const Buffer* buffers) {
  // While the table is held, neither an eviction nor an update frees a copy.
  const std::lock_guard hold(state.worker().weights_table());
  Slots fresh;
  RETURN_IF_ERROR(PointPacked(state.runtime(), state.worker(), buffers, fresh));
  return RunPointed(state.runtime(), state.worker(), buffers);
}

InspectedOp Binding::Inspect(const Buffer* buffers) const {
  return InspectedOp::Typed(
      plan(), [&](size_t operand) -> std::shared_ptr<const void> {
        const Buffer& buffer = buffers[positions_[operand]];
        if (buffer.registration == nullptr)
          return {std::shared_ptr<void>(), buffer.data};
        return buffer.registration->current()->Values().value().values;
      });
}

}  // namespace primcache::runtime
