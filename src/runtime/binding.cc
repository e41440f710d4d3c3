#include "runtime/binding.h"

#include <optional>
#include <utility>

#include "plan/submission.h"
#include "process/exit.h"

namespace primcache::runtime {

Binding::Binding(const ops::Plan& plan, const std::vector<int>& positions,
                 const BufferRules& rules)
    : rules_(rules),
      scratchpad_bytes_(plan.scratchpad_bytes),
      plan_(plan),
      positions_(positions) {
  using Source = ops::Plan::Memory::Source;
  memories_.reserve(plan.memories.size());
  for (const ops::Plan::Memory& memory : plan.memories) {
    // Not the plan's own object for the zeros: executing counts references in
    // it, which would be a shared write.
    memories_.push_back(plan.target.engine->Wrap(
        memory.desc, memory.source == Source::kZeros
                         ? memory.zeros.get_data_handle()
                         : nullptr));
    if (memory.source == Source::kOperand) {
      operands_.push_back({memories_.back().get(),
                           static_cast<size_t>(positions[memory.operand])});
    } else if (memory.source == Source::kPacked) {
      packed_.emplace_back(
          Pointer{memories_.back().get(),
                  static_cast<size_t>(positions[memory.operand])},
          &memory);
    } else if (memory.source == Source::kScratchpad) {
      staged_.push_back({memories_.back().get(), memory.offset});
    }
  }
  for (const ops::Plan::Step& step : plan.steps) {
    const size_t first = arguments_.size();
    for (const auto& [id, memory] : step.arguments) {
      arguments_.push_back({id, memories_[memory].get()});
    }
    if (step.scratchpad_bytes > 0) {
      scratchpad_arguments_.push_back(arguments_.size());
      arguments_.push_back({DNNL_ARG_SCRATCHPAD, nullptr});
    }
    steps_.push_back({step.primitive.get(), first, arguments_.size() - first,
                      step.copied_bytes});
  }
  direct_.arguments = arguments_;
  direct_.operands = operands_;
  if (steps_.size() == 1 && packed_.empty() && !plan.shares_kernels)
    direct_.primitive = steps_[0].primitive;
  bytes = sizeof(*this) + memories_.size() * kMemoryObjectBytes;
}

absl::Status Binding::RunInFull(Runtime& runtime, Worker& worker,
                                const Buffer* buffers) {
  if (worker.stream().asynchronous()) {
    RETURN_IF_ERROR(plan_.target.engine->CheckUsable());
  }
  if (plan_.shares_kernels) {
    RETURN_IF_ERROR(process::MayRunSharedKernels());
  }
  // Keeps the copies alive through an eviction or an update.
  Held held;
  for (const auto& [pointer, memory] : packed_) {
    ASSIGN_OR_RETURN(
        held.emplace_back(),
        Packed(runtime, worker, *buffers[pointer.source].registration,
               memory->packing));
  }
  const device::Scratchpad& scratchpad = worker.ScratchpadOf(scratchpad_bytes_);
  const auto execute = [&] {
    if (worker.stream().asynchronous())
      return SubmitAfresh(worker, buffers, held);
    for (size_t i = 0; i < held.size(); ++i)
      packed_[i].first.Set(held[i]->data);
    PointOperands(buffers);
    PointScratchpad(scratchpad);
    return RunSteps(worker.stream());
  };
  if (IsObserved(runtime)) {
    return RunObserved(
        runtime, worker, *this, plan_,
        [&] { return InspectedOp::Typed(plan_, positions_, buffers); },
        execute);
  }
  missed = false;
  return execute();
}

void Binding::PointScratchpad(const device::Scratchpad& scratchpad) {
  for (Pointer& pointer : staged_)
    pointer.Set(scratchpad.data() + pointer.source);
  for (size_t index : scratchpad_arguments_)
    arguments_[index].memory = scratchpad.memory();
}

absl::Status Binding::RunSteps(device::Stream& stream) {
  for (const Step& step : steps_) {
    std::optional<StreamCopySpan> copy;
    if (step.copied_bytes > 0) copy.emplace("stage", stream, step.copied_bytes);
    RETURN_IF_ERROR(stream.Run(step.primitive,
                               {arguments_.data() + step.first, step.count}));
  }
  return absl::OkStatus();
}

absl::Status Binding::SubmitAfresh(Worker& worker, const Buffer* buffers,
                                   const Held& held) {
  Submission submission = {{node}, worker.ScratchpadOf(scratchpad_bytes_)};
  absl::InlinedVector<const void*, 8> operands;
  for (int position : positions_) operands.push_back(buffers[position].data);
  for (size_t i = 0; i < held.size(); ++i) {
    operands[packed_[i].second->operand] = held[i]->data;
    submission.owners.push_back(held[i]);
  }
  absl::Status status =
      Submit(plan_, operands, std::move(submission), worker.stream());
  status.Update(worker.WaitIfOwnStream());
  return status;
}

}  // namespace primcache::runtime
