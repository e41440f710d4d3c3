#include "runtime/custom_binding.h"

#include <algorithm>

#include "absl/container/fixed_array.h"
#include "ops/builder.h"
#include "plan/choice.h"
#include "plan/submission.h"
#include "process/exit.h"

#ifdef DNNL_WITH_SYCL
#include "oneapi/dnnl/dnnl_sycl.h"
#endif

namespace primcache::runtime {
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

}  // namespace

inline bool CustomBinding::IsLentAndPointed(const Argument& argument) const {
  for (const Known& known : known_) {
    if (known.id != argument.id) continue;
    void* data = nullptr;
    if (argument.memory == known.lent.get(/*allow_empty=*/true))
      dnnl_memory_get_data_handle(argument.memory, &data);
    return data != nullptr;
  }
  return false;
}

absl::Status CustomBinding::Run(Runtime& runtime, Worker& worker,
                                absl::Span<const Argument> arguments) {
  if (worker.asynchronous()) [[unlikely]] {
    RETURN_IF_ERROR(plan_.target.engine->CheckUsable());
  }
  if (plan_.shares_kernels) [[unlikely]] {
    RETURN_IF_ERROR(process::MayRunSharedKernels());
  }
  absl::FixedArray<dnnl_exec_arg_t, 16> bound(arguments.size() + 1);
  size_t count = 0;
  for (const Argument& argument : arguments) {
    if (argument.id == DNNL_ARG_SCRATCHPAD) continue;
    bound[count] = {argument.id, argument.memory};
    if (!IsLentAndPointed(argument)) {
      ASSIGN_OR_RETURN(bound[count].memory, Bind(argument));
    }
    ++count;
  }
  if (plan_.scratchpad_bytes > 0) {
    bound[count++] = {DNNL_ARG_SCRATCHPAD,
                      worker.ScratchpadOf(plan_.scratchpad_bytes).memory()};
  }
  const std::span all(bound.data(), count);
  const auto execute = [&] {
    if (worker.asynchronous()) [[unlikely]] {
      return SubmitAfresh(worker, all);
    }
    return worker.stream().Run(plan_.steps[0].primitive.get(), all);
  };
  if (IsObserved(runtime)) [[unlikely]] {
    return RunObserved(
        runtime, worker, *this, plan_,
        [&] { return InspectedOp::Custom(plan_, all); }, execute);
  }
  missed = false;
  return execute();
}

absl::Status CustomBinding::SubmitAfresh(
    Worker& worker, std::span<const dnnl_exec_arg_t> bound) {
  const auto needs = std::make_shared<Submission>(
      Submission{{node}, worker.ScratchpadOf(plan_.scratchpad_bytes)});
  std::vector<dnnl_exec_arg_t> arguments(bound.begin(), bound.end());
  bool borrows = false;
  for (dnnl_exec_arg_t& argument : arguments) {
    if (argument.arg == DNNL_ARG_SCRATCHPAD) continue;
    const dnnl::memory given(argument.memory, /*weak=*/true);
    if (!IsOneAddress(given)) {
      borrows = true;
      continue;
    }
    // On its own engine, which for a reorder between two is not the stream's.
    argument.memory = needs->memories
                          .emplace_back(given.get_desc(), given.get_engine(),
                                        given.get_data_handle())
                          .get();
  }
  absl::Status status =
      worker.stream().Submit(plan_.steps[0].primitive.get(), arguments, needs);
  status.Update(borrows ? worker.stream().Wait() : worker.WaitIfOwnStream());
  return status;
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
  if (argument.memory != nullptr) {
    void* data = nullptr;
    dnnl_memory_get_data_handle(argument.memory, &data);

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
    known.own = plan_.target.engine->Wrap(ops::Clone(known.desc), nullptr);
  known.own.set_data_handle(const_cast<void*>(argument.data));
  return known.own.get();
}

dnnl::memory CustomBinding::MemoryOf(int id) {
  Known& known = Learn(id);
  if (!known.lent)
    known.lent = plan_.target.engine->Wrap(ops::Clone(known.desc), nullptr);
  return known.lent;
}

namespace {

absl::StatusOr<ops::Plan> Compile(PrimitiveFactory factory, const Site& site) {
  RETURN_IF_ERROR(process::MayCompile());
  const ops::Target target = site.target();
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
  if (site.compares_custom()) {
    plan.reference = ops::UnrelatedKernel(descriptor);
    plan.bytes *= 2;
  }
  return plan;
}

}  // namespace

absl::StatusOr<store::Made> MakeCustom(
    std::string_view key, PrimitiveFactory factory, const Site& site,
    const std::optional<Cached::Label>& label) {
  return TraceCompile([&]() -> absl::StatusOr<store::Made> {
    ASSIGN_OR_RETURN(ops::Plan plan,
                     device::Guard([&] { return Compile(factory, site); }));
    plan.key = key;
    return CachedPlan::Make(std::move(plan), site.runtime(), label);
  });
}

}  // namespace primcache::runtime
