// One thread's memory objects for a caller-made primitive. Which arguments it
// has is learnt as they are passed.

#ifndef PRIMCACHE_RUNTIME_CUSTOM_BINDING_H_
#define PRIMCACHE_RUNTIME_CUSTOM_BINDING_H_

#include <memory>

#include "absl/container/inlined_vector.h"
#include "primcache/custom.h"
#include "runtime/binding.h"
#include "runtime/call_state.h"

namespace primcache::runtime {

class CustomBinding final : public PlanSlot {
 public:
  CustomBinding(Runtime& runtime, const plan::Plan& plan, uint64_t worker)
      : PlanSlot(runtime, plan),
        worker_(worker),
        alignment_mask_(plan.target.engine->alignment() - 1) {
    constexpr size_t kUsualArguments = 4;
    bytes = sizeof(*this) + kUsualArguments * plan::kMemoryObjectBytes;
  }

  static Primitive Handle(std::shared_ptr<store::Slot> slot) {
    return Primitive(std::static_pointer_cast<CustomBinding>(std::move(slot)));
  }

  std::shared_ptr<void>& thread_state() { return thread_state_; }
  static Primitive Handle(store::Resolved resolved, Runtime& runtime) {
    static_cast<CustomBinding&>(*resolved.slot).missed = resolved.miss;
    TraceCacheBytes(runtime);
    return Handle(std::move(resolved.slot));
  }

  bool BelongsTo(const Worker& worker) const { return worker.id() == worker_; }

  // Null or empty if oneDNN does not describe the argument.
  const_dnnl_memory_desc_t Expected(int id) const {
    return dnnl_primitive_desc_query_md(
        plan().primitive().native.get_primitive_desc(), dnnl_query_exec_arg_md,
        id);
  }

  dnnl::memory MemoryOf(int id);

  absl::Status Run(Runtime& runtime, Worker& worker,
                   absl::Span<const Argument> arguments);

 private:
  struct Known {
    int id;
    const_dnnl_memory_desc_t desc;
    // 0 if it is not described or has run-time dims.
    size_t bytes;
    // One for the buffers that Run() is given, and one that the caller points.
    dnnl::memory own = {};
    dnnl::memory lent = {};
  };

  Known& Learn(int id);
  inspect::InspectedOp Inspect(const Buffer* /*buffers*/) const override {
    return inspect::InspectedOp::Custom(plan(), execution_.arguments());
  }
  absl::StatusOr<dnnl_memory_t> Bind(const Argument& argument);

  const uint64_t worker_;
  const uintptr_t alignment_mask_;
  absl::InlinedVector<Known, 4> known_;
  std::shared_ptr<void> thread_state_;
};

// Compiles what `factory` describes, for the state's engine and threads.
absl::StatusOr<store::Made> MakeCustom(
    std::optional<std::string_view> key, PrimitiveFactory factory,
    const CallState& state, const std::optional<Cached::Label>& label = {});

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_CUSTOM_BINDING_H_
