#include "runtime/custom_binding.h"

#include <algorithm>

#include "ops/builder.h"
#include "plan/choice.h"
#include "process/exit.h"

namespace primcache::runtime {

absl::Status CustomBinding::Run(Runtime& runtime, Worker& worker,
                                absl::Span<const Argument> arguments) {
  RETURN_IF_ERROR(execution_.SetArguments(
      arguments, [&](const Argument& argument) { return Bind(argument); }));
  return RunPointed(runtime, worker, nullptr);
}

CustomBinding::Known& CustomBinding::Learn(int id) {
  const auto found = std::ranges::find(known_, id, &Known::id);
  if (found != known_.end()) return *found;
  const const_dnnl_memory_desc_t desc = Expected(id);
  const size_t size = desc != nullptr ? dnnl_memory_desc_get_size(desc) : 0;
  return known_.emplace_back(
      Known{id, desc, size == DNNL_RUNTIME_SIZE_VAL ? 0 : size});
}

absl::StatusOr<dnnl_memory_t> CustomBinding::Bind(const Argument& argument) {
  Known& known = Learn(argument.id);
  // The handle of a memory object may be a SYCL buffer, and so no address.
  if ((reinterpret_cast<uintptr_t>(argument.data) & alignment_mask_) != 0) {
    return Invalid("the buffer of argument ", argument.id,
                   " is not aligned to ", alignment_mask_ + 1,
                   " bytes, as an XPU needs");
  }
  if (argument.memory != nullptr) {
    void* data = nullptr;
    dnnl_memory_get_data_handle(argument.memory, &data);
    // The descriptor of an object that was lent needs no check.
    if (data != nullptr &&
        argument.memory == known.lent.get(/*allow_empty=*/true))
      return argument.memory;
    const_dnnl_memory_desc_t desc = nullptr;
    dnnl_memory_get_memory_desc(argument.memory, &desc);
    if (data == nullptr && dnnl_memory_desc_get_size(desc) > 0)
      return Invalid("the buffer of argument ", argument.id, " is null");
    if (known.bytes == 0 || dnnl_memory_desc_equal(desc, known.desc) != 0)
      return argument.memory;
    return Invalid("argument ", argument.id,
                   " has another type, shape or layout than the primitive's");
  }
  if (known.bytes == 0 && argument.bytes > 0) {
    return Invalid("the primitive gives no size for argument ", argument.id,
                   "; if it takes one, pass a dnnl::memory");
  }
  if (known.bytes > 0 && argument.data == nullptr) {
    return Invalid("the buffer of argument ", argument.id, " is null");
  }
  if (argument.bytes < known.bytes) {
    return Invalid("the buffer of argument ", argument.id, " has ",
                   argument.bytes, " bytes but needs ", known.bytes);
  }
  if (!known.own)
    known.own = plan().target.engine->Wrap(ops::Clone(known.desc), nullptr);
  known.own.set_data_handle(const_cast<void*>(argument.data));
  return known.own.get();
}

dnnl::memory CustomBinding::MemoryOf(int id) {
  Known& known = Learn(id);
  if (!known.lent)
    known.lent = plan().target.engine->Wrap(ops::Clone(known.desc), nullptr);
  return known.lent;
}

namespace {

absl::StatusOr<ops::Plan> Compile(PrimitiveFactory factory,
                                  const CallState& state) {
  RETURN_IF_ERROR(process::MayCompile());
  const ops::Target target = state.target();
  RETURN_IF_ERROR(target.engine->CheckUsable());
  dnnl::primitive_attr attributes = ops::BaseAttributes(target.math);
  ASSIGN_OR_RETURN(const dnnl::primitive_desc_base descriptor,
                   factory(target.engine->native(), attributes));
  if (!descriptor) return Invalid("its factory returned an empty descriptor");
  if (descriptor.get_primitive_attr().get_scratchpad_mode() !=
      dnnl::scratchpad_mode::user) {
    return Invalid(
        "its factory must pass on the attributes that it is given, which ask "
        "for a user scratchpad");
  }
  if (descriptor.get_engine() != target.engine->native()) {
    return Invalid("its factory must use the engine that it is given");
  }
  ops::Plan plan = ops::CompileCustom(descriptor, target);
  if (state.runtime().inspector().compares_custom()) {
    plan.reference = ops::UnrelatedKernel(descriptor);
    plan.bytes *= 2;
  }
  return plan;
}

}  // namespace

absl::StatusOr<store::Made> MakeCustom(
    std::string_view key, PrimitiveFactory factory, const CallState& state,
    const std::optional<Cached::Label>& label) {
  return MakePlan(
      state.runtime(),
      [&] {
        absl::StatusOr<ops::Plan> plan = Compile(factory, state);
        if (plan.ok()) plan->key = key;
        return plan;
      },
      label);
}

}  // namespace primcache::runtime
