#include "plan/execution.h"

#include <algorithm>
#include <array>
#include <optional>

#include "process/exit.h"
#include "signature/errors.h"

#ifdef DNNL_WITH_SYCL
#include "oneapi/dnnl/dnnl_sycl.h"
#endif

namespace primcache::ops {
namespace {

// Not so for a SYCL buffer, a sparse tensor or a host scalar.
bool IsOneAddress(const dnnl::memory& memory) {
  const dnnl::memory::format_kind format = memory.get_desc().get_format_kind();
  if (format != dnnl::memory::format_kind::blocked &&
      format != dnnl::memory::format_kind::opaque)
    return false;
#ifdef DNNL_WITH_SYCL
  dnnl_sycl_interop_memory_kind_t kind = dnnl_sycl_interop_usm;
  if (DNNL_CPU_RUNTIME == DNNL_RUNTIME_SYCL ||
      memory.get_engine().get_kind() == dnnl::engine::kind::gpu)
    dnnl_sycl_interop_memory_get_memory_kind(memory.get(), &kind);
  if (kind != dnnl_sycl_interop_usm) return false;
#endif
  return true;
}

absl::Status RunOnHost(const Plan::Step& step,
                       std::span<const dnnl_exec_arg_t> arguments,
                       const device::Scratchpad& scratchpad,
                       device::Stream& stream) {
  RETURN_IF_ERROR(stream.Wait());
  absl::InlinedVector<void*, 8> operands(step.arguments.size());
  for (size_t i = 0; i < operands.size(); ++i)
    dnnl_memory_get_data_handle(arguments[i].memory, &operands[i]);
  return step.host({operands, scratchpad.data(), stream.pool()});
}

}  // namespace

Execution::Execution(const Plan& plan, std::span<const int> positions)
    : scratchpad_bytes_(plan.scratchpad_bytes), plan_(plan) {
  using Source = Plan::Memory::Source;
  memories_.reserve(plan.memories.size());
  for (const Plan::Memory& memory : plan.memories) {
    // Not the plan's own object for the zeros: executing counts references in
    // it, which would be a shared write.
    const void* const zeros =
        memory.zeros ? memory.zeros.get_data_handle() : nullptr;
    const Pointer pointer = {
        memories_.emplace_back(plan.target.engine->Wrap(memory.desc, zeros))
            .get(),
        nullptr, memory.offset,
        positions.empty() ? memory.operand : positions[memory.operand],
        static_cast<int>(memories_.size()) - 1};
    if (memory.source == Source::kOperand) operands_.push_back(pointer);
    if (memory.source == Source::kPacked) packed_.push_back(pointer);
    if (memory.source == Source::kScratchpad) staged_.push_back(pointer);
  }
  for (const Plan::Step& step : plan.steps) {
    for (const auto& [id, memory] : step.arguments)
      arguments_.push_back({id, memories_[memory].get()});
    if (step.scratchpad_bytes > 0)
      arguments_.push_back({DNNL_ARG_SCRATCHPAD, nullptr});
  }
  // RunDirect() takes the last argument for the scratchpad, if there is any
  // need of one.
  if (plan.steps.size() == 1 && !plan.shares_kernels &&
      (plan.steps[0].scratchpad_bytes > 0) == (scratchpad_bytes_ > 0))
    direct_ = plan.steps[0].primitive.get();
}

absl::Status Execution::RunOnce(const Plan& plan,
                                std::span<const void* const> operands,
                                device::Stream* stream) {
  if (stream == nullptr)
    return RunOnce(plan, operands,
                   device::Stream::Make(plan.target.engine).get());
  Execution execution(plan);
  for (Pointer& pointer : execution.operands_)
    pointer.Set(operands[pointer.position]);
  Owners copies;
  for (Pointer& pointer : execution.packed_) {
    const Packing& packing = *plan.memories[pointer.index].packing;
    const void* data = operands[pointer.position];
    if (packing.copies) {
      ASSIGN_OR_RETURN(copies.emplace_back(), Pack(packing, data, *stream));
      data = copies.back().get();
    }
    pointer.Set(data);
  }
  absl::Status status = execution.Run(
      *stream, device::Scratchpad(*plan.target.engine, plan.scratchpad_bytes),
      [&] {
        copies.push_back(std::make_shared<Plan>(plan));
        return copies;
      });
  status.Update(stream->Wait());
  return status;
}

absl::StatusOr<dnnl::memory> Execution::CopyOf(dnnl_memory_t memory) const {
  const dnnl::memory given(memory, /*weak=*/true);
  try {
    // On its own engine, which for a reorder between two is not the stream's.
    return dnnl::memory(given.get_desc(), given.get_engine(),
                        given.get_data_handle());
  } catch (const dnnl::error& error) {
    const auto* const found =
        std::ranges::find(operands_, memory, &Pointer::memory);
    if (found == operands_.end() || plan_.signature.operands.empty() ||
        error.status != dnnl_invalid_arguments)
      throw;
    return Invalid(
        "the buffer of ",
        Name(
            plan_.signature.operands[plan_.memories[found->index].operand].arg),
        " is not in the memory of ", plan_.target.engine->name());
  }
}

absl::Status Execution::Run(device::Stream& stream,
                            const device::Scratchpad& scratchpad,
                            absl::FunctionRef<Owners()> owners) {
  RETURN_IF_ERROR(plan_.CheckRunnable());
  for (Pointer& pointer : staged_) pointer.Set(scratchpad.data());
  for (dnnl_exec_arg_t& argument : arguments_) {
    if (argument.arg == DNNL_ARG_SCRATCHPAD)
      argument.memory = scratchpad.memory();
  }
  // In the order of their destruction, last first.
  struct Needs {
    Owners owners;
    device::Scratchpad scratchpad;
    std::vector<dnnl::memory> memories = {};
    std::vector<dnnl_exec_arg_t> arguments = {};
  };
  std::shared_ptr<Needs> needs;
  std::span<const dnnl_exec_arg_t> rest = arguments_;
  bool borrows = false;
  if (stream.asynchronous()) {
    needs = std::make_shared<Needs>(Needs{owners(), scratchpad});
    for (auto [id, memory] : arguments_) {
      if (!IsOneAddress(dnnl::memory(memory, /*weak=*/true))) {
        borrows = true;
      } else if (id != DNNL_ARG_SCRATCHPAD) {
        ASSIGN_OR_RETURN(needs->memories.emplace_back(), CopyOf(memory));
        memory = needs->memories.back().get();
      }
      needs->arguments.push_back({id, memory});
    }
    rest = needs->arguments;
  }
  for (const Plan::Step& step : plan_.steps) {
    const size_t count =
        &step == &plan_.steps.back()
            ? rest.size()
            : step.arguments.size() + (step.scratchpad_bytes > 0 ? 1 : 0);
    std::optional<StreamCopySpan> copy;
    if (step.copied_bytes > 0) copy.emplace("stage", stream, step.copied_bytes);
    RETURN_IF_ERROR(step.host ? RunOnHost(step, rest, scratchpad, stream)
                              : stream.Submit(step.primitive.get(),
                                              rest.first(count), needs));
    rest = rest.subspan(count);
  }
  // The caller's own memory object must not change until the work is done.
  return borrows ? stream.Wait() : absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const void>> Pack(const Packing& packing,
                                                 const void* data,
                                                 device::Stream& stream) {
  RETURN_IF_ERROR(process::MayCompile());
  std::shared_ptr<void> packed =
      stream.engine()->AllocateStreamed(packing.to.get_size());
  RETURN_IF_ERROR(Execution::RunOnce(
      CompileCopy(packing.from, packing.to, {stream.engine()}),
      std::array<const void*, 2>{data, packed.get()}, &stream));
  return packed;
}

}  // namespace primcache::ops
