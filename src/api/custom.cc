// Caller-made primitives.

#include "primcache/custom.h"

#include <atomic>
#include <string>

#include "runtime/custom_binding.h"

namespace primcache {
namespace runtime {
namespace {

absl::StatusOr<Primitive> Resolve(const CallState& state, store::KeyView key,
                                  std::optional<std::string_view> name,
                                  PrimitiveFactory factory) {
  Runtime& runtime = state.runtime();
  std::string shape;
  ASSIGN_OR_RETURN(const store::Resolved resolved,
                   runtime.store().Resolve(
                       state.worker().table(),
                       {.key = key,
                        .front_key = key,
                        .scope = state.scope(shape),
                        .cacheable = name.has_value()},
                       [&] { return MakeCustom(name, factory, state); },
                       [&](const store::Value& value) {
                         return std::make_shared<CustomBinding>(
                             runtime, CachedPlan::Of(value),
                             state.worker().id());
                       }));
  if (!name) state.worker().trail().NoteKeyless(resolved.slot);
  return CustomBinding::Handle(resolved, runtime);
}

absl::StatusOr<Primitive> Get(Runtime& runtime, std::string_view name,
                              PrimitiveFactory factory) {
  if (!runtime.Usable()) return runtime.status();
  const CallState state(runtime);
  const UntypedKey key(state.bits(), state.primitive_sort(), name,
                       this_thread.session, get_cur_input_shape);
  Worker& worker = state.worker();
  if (store::Slot* slot = worker.table().FindNext(key)) {
    runtime.store().CountHit(worker.table(), *slot);
    return CustomBinding::Handle(slot->shared_from_this());
  }
  return Resolve(state, View(key), name, factory);
}

absl::StatusOr<Primitive> Make(Runtime& runtime, PrimitiveFactory factory) {
  static constinit std::atomic<uint64_t> made = 0;
  if (!runtime.Usable()) return runtime.status();
  return Resolve(CallState(runtime), View(KeylessKey(++made)), std::nullopt,
                 factory);
}

absl::Status Execute(Runtime& runtime, CustomBinding& binding,
                     absl::Span<const Argument> arguments) {
  if (!runtime.Usable()) return runtime.status();
  const plan::Target& target = binding.plan().target;
  const Lease lease(runtime);
  Worker& worker = lease.worker();
  if (worker.stream().engine() != target.engine) {
    return absl::FailedPreconditionError("it was compiled for another engine");
  }
  const device::Team team(worker.stream().pool(), target.threads);
  if (team.size() != target.threads) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it was compiled for ", target.threads, " threads but can have ",
        team.size(), " here; call GetPrimitive() where it is to run"));
  }
  if (binding.BelongsTo(worker)) return binding.Run(runtime, worker, arguments);
  CustomBinding borrowed(runtime, binding.plan(), worker.id());
  borrowed.node = binding.node;
  return borrowed.Run(runtime, worker, arguments);
}

}  // namespace
}  // namespace runtime

absl::StatusOr<Primitive> GetPrimitive(Context& context, std::string_view key,
                                       PrimitiveFactory factory) {
  absl::StatusOr<Primitive> primitive = device::Guard([&] {
    return runtime::Get(runtime::Runtime::Of(context), key, factory);
  });
  if (primitive.ok()) return primitive;
  return About("primitive", key, primitive.status());
}

absl::StatusOr<Primitive> MakePrimitive(Context& context,
                                        PrimitiveFactory factory) {
  absl::StatusOr<Primitive> primitive = device::Guard(
      [&] { return runtime::Make(runtime::Runtime::Of(context), factory); });
  if (primitive.ok()) return primitive;
  return About("a primitive with no key", primitive.status());
}

absl::Status Primitive::Execute(Context& context,
                                absl::Span<const Argument> arguments) const {
  absl::Status status = device::Guard([&] {
    return runtime::Execute(runtime::Runtime::Of(context), *binding_,
                            arguments);
  });
  if (status.ok()) return status;
  return About("caller-made primitive", status);
}

const_dnnl_primitive_desc_t Primitive::descriptor() const {
  return binding_->plan().primitive().native.get_primitive_desc();
}

dnnl::memory Primitive::ArgumentMemory(int id) const {
  return binding_->MemoryOf(id);
}

std::shared_ptr<void>& Primitive::thread_state() const {
  return binding_->thread_state();
}

const dnnl::engine& EngineOf(const Context& context) {
  static const auto* const none = new dnnl::engine();
  const runtime::Runtime& runtime = runtime::Runtime::Of(context);
  return runtime.Usable() ? runtime.engine()->native() : *none;
}

dnnl::memory::desc Primitive::ArgumentDesc(int id) const {
  return ops::Clone(binding_->Expected(id));
}

}  // namespace primcache
