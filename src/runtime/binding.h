// One thread's memory objects for one plan. Making such an object costs 30
// times as much as pointing it at another buffer, so they are kept.

#ifndef PRIMCACHE_RUNTIME_BINDING_H_
#define PRIMCACHE_RUNTIME_BINDING_H_

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "plan/plan.h"
#include "runtime/buffer_rules.h"
#include "runtime/observe.h"
#include "runtime/weights.h"
#include "runtime/worker.h"

namespace primcache::runtime {

// What oneDNN allocates for a memory object, with our own record of it.
inline constexpr size_t kMemoryObjectBytes = 1024;

class Binding : public PlanSlot {
 public:
  // `positions` says where each of the plan's operands is among the buffers.
  Binding(const ops::Plan& plan, const std::vector<int>& positions,
          const BufferRules& rules);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;

  const ops::Plan& plan() const { return plan_; }
  const BufferRules& rules() const { return rules_; }

  // For buffers that the rules accept.
  [[gnu::always_inline]] absl::Status Run(Runtime& runtime, Worker& worker,
                                          const Buffer* buffers) {
    if (direct_.primitive == nullptr || IsObserved(runtime) ||
        worker.asynchronous()) [[unlikely]] {
      return RunInFull(runtime, worker, buffers);
    }
    missed = false;
    PointOperands(buffers);
    if (scratchpad_bytes_ > 0) [[likely]] {
      direct_.arguments.back().memory =
          worker.ScratchpadOf(scratchpad_bytes_).memory();
    }
    return device::Stream::Run(worker.stream_handle(), direct_.primitive,
                               direct_.arguments);
  }

 private:
  // In the order of `packed_`.
  using Held = absl::InlinedVector<std::shared_ptr<const PackedSlot>, 2>;

  struct Pointer {
    void Set(const void* to) {
      if (to == data) return;
      data = to;
      dnnl_memory_set_data_handle(memory, const_cast<void*>(to));
    }
    dnnl_memory_t memory;
    // A position among the buffers, or an offset into the scratchpad.
    size_t source;
    const void* data = nullptr;
  };
  struct Step {
    const_dnnl_primitive_t primitive;
    size_t first;  // In `arguments_`.
    size_t count;
    size_t copied_bytes;
  };

  [[gnu::always_inline]] void PointOperands(const Buffer* buffers) {
    for (Pointer& pointer : direct_.operands)
      pointer.Set(buffers[pointer.source].data);
  }
  void PointScratchpad(const device::Scratchpad& scratchpad);

  absl::Status RunInFull(Runtime& runtime, Worker& worker,
                         const Buffer* buffers);
  absl::Status RunSteps(device::Stream& stream);
  absl::Status SubmitAfresh(Worker& worker, const Buffer* buffers,
                            const Held& held);

  // Inline, so that a hit reads few cache lines.
  const BufferRules rules_;
  const size_t scratchpad_bytes_;
  // Views of the lists below. There is a primitive if the plan is one step, on
  // the caller's own buffers, with nothing to check first.
  struct {
    const_dnnl_primitive_t primitive = nullptr;
    std::span<dnnl_exec_arg_t> arguments;
    std::span<Pointer> operands;
  } direct_;
  absl::InlinedVector<Pointer, 4> operands_;
  absl::InlinedVector<dnnl_exec_arg_t, 5> arguments_;

  absl::InlinedVector<Step, 1> steps_;
  absl::InlinedVector<size_t, 2> scratchpad_arguments_;
  std::vector<Pointer> staged_;
  std::vector<std::pair<Pointer, const ops::Plan::Memory*>> packed_;

  const ops::Plan& plan_;
  const std::vector<int> positions_;
  std::vector<dnnl::memory> memories_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BINDING_H_
