#include "plan/submission.h"

#include <optional>
#include <utility>

#include "signature/errors.h"

namespace primcache::ops {

absl::Status Submit(const Plan& plan, std::span<const void* const> operands,
                    Submission submission, device::Stream& stream) {
  using Source = Plan::Memory::Source;
  const auto needs = std::make_shared<Submission>(std::move(submission));
  for (const Plan::Memory& memory : plan.memories) {
    if (memory.source == Source::kZeros) {
      needs->memories.push_back(memory.zeros);
      continue;
    }
    const bool staged = memory.source == Source::kScratchpad;
    try {
      needs->memories.push_back(plan.target.engine->Wrap(
          memory.desc, staged ? needs->scratchpad.data() + memory.offset
                              : operands[memory.operand]));
    } catch (const dnnl::error& error) {
      if (staged || error.status != dnnl_invalid_arguments) throw;
      return Invalid("the buffer of ",
                     Name(plan.signature.operands[memory.operand].arg),
                     " is not in the memory of ", plan.target.engine->name());
    }
  }
  std::vector<dnnl_exec_arg_t> arguments;
  for (const Plan::Step& step : plan.steps) {
    arguments.clear();
    for (const auto& [id, memory] : step.arguments)
      arguments.push_back({id, needs->memories[memory].get()});
    if (step.scratchpad_bytes > 0)
      arguments.push_back({DNNL_ARG_SCRATCHPAD, needs->scratchpad.memory()});
    std::optional<StreamCopySpan> copy;
    if (step.copied_bytes > 0) copy.emplace("stage", stream, step.copied_bytes);
    RETURN_IF_ERROR(stream.Submit(step.primitive.get(), arguments, needs));
  }
  return absl::OkStatus();
}

}  // namespace primcache::ops
