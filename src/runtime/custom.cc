// Caller-made primitives.

#include "primcache/custom.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/escaping.h"
#include "ops/builder.h"
#include "runtime/binding.h"
#include "runtime/site.h"

namespace primcache {
namespace runtime {

// One thread's memory objects for a caller-made primitive. Which arguments it
// has is learnt as they are passed.
class CustomBinding : public store::Slot {
 public:
  CustomBinding(const ops::Plan& plan, uint64_t worker)
      : plan_(plan), worker_(worker) {
    constexpr size_t kUsualArguments = 4;
    bytes = sizeof(*this) + kUsualArguments * kMemoryObjectBytes;
  }

  static Primitive Handle(const std::shared_ptr<store::Slot>& slot) {
    return Primitive(std::static_pointer_cast<CustomBinding>(slot));
  }

  const ops::Plan& plan() const { return plan_; }
  bool BelongsTo(const Worker& worker) const { return worker.id() == worker_; }

  // Null or empty if oneDNN does not describe the argument.
  const_dnnl_memory_desc_t Expected(int id) const {
    return dnnl_primitive_desc_query_md(
        plan_.steps[0].primitive.get_primitive_desc(), dnnl_query_exec_arg_md,
        id);
  }

  absl::Status Run(Worker& worker, absl::Span<const Argument> arguments) {
    absl::InlinedVector<dnnl_exec_arg_t, 16> bound;
    for (const Argument& argument : arguments) {
      if (argument.id == DNNL_ARG_SCRATCHPAD) continue;
      ASSIGN_OR_RETURN(dnnl_memory_t memory, Bind(argument));
      bound.push_back({argument.id, memory});
    }
    if (plan_.scratchpad_bytes > 0) {
      bound.push_back({DNNL_ARG_SCRATCHPAD,
                       worker.ScratchpadOf(plan_.scratchpad_bytes).memory()});
    }
    return worker.stream().Submit(plan_.steps[0].primitive.get(), bound);
  }

 private:
  struct Known {
    int id;
    const_dnnl_memory_desc_t desc;
    // 0 if it is not described or has run-time dims.
    size_t bytes;
    dnnl::memory memory = {};
  };

  Known& Learn(int id) {
    const auto found = std::ranges::find(known_, id, &Known::id);
    if (found != known_.end()) return *found;
    const const_dnnl_memory_desc_t desc = Expected(id);
    const size_t size = desc != nullptr ? dnnl_memory_desc_get_size(desc) : 0;
    return known_.emplace_back(
        Known{id, desc, size == DNNL_RUNTIME_SIZE_VAL ? 0 : size});
  }

  absl::StatusOr<dnnl_memory_t> Bind(const Argument& argument) {
    Known& known = Learn(argument.id);
    if (argument.memory != nullptr) {
      const_dnnl_memory_desc_t desc = nullptr;
      dnnl_memory_get_memory_desc(argument.memory, &desc);
      if (known.bytes == 0 || dnnl_memory_desc_equal(desc, known.desc) != 0) {
        return argument.memory;
      }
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
    if (!known.memory) {
      known.memory = plan_.target.engine->Wrap(ops::Clone(known.desc), nullptr);
    }
    known.memory.set_data_handle(const_cast<void*>(argument.data));
    return known.memory.get();
  }

  const ops::Plan& plan_;
  const uint64_t worker_;
  absl::InlinedVector<Known, 4> known_;
};

namespace {

absl::StatusOr<store::Made> Compile(PrimitiveFactory factory,
                                    const Site& site) {
  const ops::Target target = site.target();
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
  return CachedPlan::Make(ops::CompileCustom(descriptor, target),
                          site.runtime().settings());
}

absl::StatusOr<Primitive> Get(Runtime& runtime, std::string_view name,
                              PrimitiveFactory factory) {
  RETURN_IF_ERROR(runtime.status());
  const Site site(runtime);
  Key key(OpKind::kCustom);
  site.AddTarget(key);
  key.AddText(name);
  Site::AddSession(key);
  const store::KeyView view = View(key);

  Worker& worker = site.worker();
  if (const auto* slot = worker.table().Find(view)) {
    runtime.store().CountHit(worker.table(), **slot);
    return CustomBinding::Handle(*slot);
  }
  std::string shape;
  ASSIGN_OR_RETURN(
      const store::Resolved resolved,
      runtime.store().Resolve(
          worker.table(), {view, view, OpKind::kCustom, site.scope(shape)},
          [&] { return device::Guard([&] { return Compile(factory, site); }); },
          [&](const store::Value& value) {
            return std::make_shared<CustomBinding>(CachedPlan::Of(value),
                                                   worker.id());
          }));
  return CustomBinding::Handle(resolved.slot);
}

absl::Status Execute(Runtime& runtime, CustomBinding& binding,
                     absl::Span<const Argument> arguments) {
  RETURN_IF_ERROR(runtime.status());
  const ops::Target& target = binding.plan().target;
  const Lease lease(runtime);
  Worker& worker = lease.worker();
  if (worker.stream().engine() != target.engine) {
    return absl::FailedPreconditionError("it was compiled for another engine");
  }
  const device::Team team(target.threads);
  if (team.size() != target.threads) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it was compiled for ", target.threads, " threads but can have ",
        team.size(), " here; call GetPrimitive() where it is to run"));
  }
  if (binding.BelongsTo(worker)) return binding.Run(worker, arguments);
  return CustomBinding(binding.plan(), worker.id()).Run(worker, arguments);
}

}  // namespace
}  // namespace runtime

absl::StatusOr<Primitive> GetPrimitive(Context& context, std::string_view key,
                                       PrimitiveFactory factory) {
  absl::StatusOr<Primitive> primitive = device::Guard([&] {
    return runtime::Get(runtime::Runtime::Of(context), key, factory);
  });
  if (primitive.ok()) return primitive;
  return About(absl::StrCat("primitive \"", absl::CHexEscape(key), "\""),
               primitive.status());
}

absl::Status Primitive::Execute(Context& context,
                                absl::Span<const Argument> arguments) const {
  return About("caller-made primitive", device::Guard([&] {
                 return runtime::Execute(runtime::Runtime::Of(context),
                                         *binding_, arguments);
               }));
}

dnnl::memory::desc Primitive::ArgumentDesc(int id) const {
  return ops::Clone(binding_->Expected(id));
}

}  // namespace primcache
