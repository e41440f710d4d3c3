// The one executor: a plan's steps, with memory objects for their arguments.
// Making such an object costs 30 times as much as pointing it at another
// buffer, so a thread keeps an Execution for each plan that it runs. For one
// thread at a time.

#ifndef PRIMCACHE_PLAN_EXECUTION_H_
#define PRIMCACHE_PLAN_EXECUTION_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "device/scratchpad.h"
#include "device/stream.h"
#include "plan/plan.h"
#include "trace/device_profiler.h"

namespace primcache::ops {

// What oneDNN allocates for a memory object, with our own record of it.
inline constexpr size_t kMemoryObjectBytes = 1024;

// A copy that the library makes on `stream`, for the device profiler.
struct StreamCopySpan : trace::CopySpan {
  StreamCopySpan(const char* name, const device::Stream& stream, size_t bytes)
      : CopySpan({.name = name,
                  .stream = stream.id(),
                  .bytes = bytes,
                  .on_cpu = stream.engine()->kind() == DeviceKind::kCpu,
                  .submitted = stream.asynchronous()}) {}
};

class Execution {
 public:
  // What work on an asynchronous stream keeps alive until it is done.
  using Owners = std::vector<std::shared_ptr<const void>>;

  // A memory object, and where it points.
  struct Pointer {
    void Set(const std::byte* start) {
      if (start + offset == data) return;
      data = start + offset;
      dnnl_memory_set_data_handle(memory, const_cast<std::byte*>(data));
    }
    void Set(const void* start) { Set(static_cast<const std::byte*>(start)); }

    dnnl_memory_t memory;
    const std::byte* data;
    size_t offset;
    // Of its buffer, among the caller's.
    int position;
    // In the plan's memories.
    int index;
  };

  // `positions` says where each of the plan's operands is among the buffers, if
  // they are not in the same order.
  explicit Execution(const Plan& plan, std::span<const int> positions = {});
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;

  // Runs `plan` and waits, packing any registered operand for this one call.
  // With no `stream`, it makes one. May throw.
  static absl::Status RunOnce(const Plan& plan,
                              std::span<const void* const> operands,
                              device::Stream* stream = nullptr);

  const Plan& plan() const { return plan_; }
  size_t bytes() const { return memories_.size() * kMemoryObjectBytes; }

  [[gnu::always_inline]] void Point(const Buffer* buffers) {
    for (Pointer& pointer : operands_)
      pointer.Set(buffers[pointer.position].data);
  }
  // The caller points these at the packed copies that their memories name.
  std::span<Pointer> packed() { return packed_; }
  // For a caller-made primitive, whose plan has no memories. `bind` gives the
  // memory object for each of the arguments that are given.
  template <typename Bind>
  absl::Status SetArguments(const auto& given, Bind bind) {
    arguments_.clear();
    for (const auto& argument : given) {
      if (argument.id == DNNL_ARG_SCRATCHPAD) continue;
      const absl::StatusOr<dnnl_memory_t> memory = bind(argument);
      if (!memory.ok()) return memory.status();
      arguments_.push_back({argument.id, *memory});
    }
    if (scratchpad_bytes_ > 0)
      arguments_.push_back({DNNL_ARG_SCRATCHPAD, nullptr});
    return absl::OkStatus();
  }
  std::span<const dnnl_exec_arg_t> arguments() const { return arguments_; }

  // Whether the plan is one step, with nothing to check before it.
  bool direct() const { return direct_ != nullptr; }
  // For such a plan, on a stream that is not asynchronous.
  [[gnu::always_inline]] absl::Status RunDirect(
      dnnl_stream_t stream, const device::Scratchpad& scratchpad) {
    if (scratchpad_bytes_ > 0) [[likely]] {
      arguments_.back().memory = scratchpad.memory();
    }
    return device::Stream::Run(stream, direct_, arguments_);
  }
  // For any plan and stream. `owners` must keep the plan alive, and is called
  // only if the stream is asynchronous.
  absl::Status Run(device::Stream& stream, const device::Scratchpad& scratchpad,
                   absl::FunctionRef<Owners()> owners);
  size_t scratchpad_bytes() const { return scratchpad_bytes_; }

 private:
  // An asynchronous stream reads memory objects when the work's turn comes, so
  // it gets copies of them.
  absl::StatusOr<dnnl::memory> CopyOf(dnnl_memory_t memory) const;

  // A hit reads these, which are inline to take few cache lines.
  const_dnnl_primitive_t direct_ = nullptr;
  const size_t scratchpad_bytes_;
  absl::InlinedVector<Pointer, 3> operands_;
  // Of all the steps in turn. A step's scratchpad is its last.
  absl::InlinedVector<dnnl_exec_arg_t, 5> arguments_;
  std::vector<Pointer> packed_;

  std::vector<Pointer> staged_;
  std::vector<dnnl::memory> memories_;
  const Plan& plan_;
};

// A new buffer with `data` converted into it. This waits for the stream, since
// others will read the buffer. May throw.
absl::StatusOr<std::shared_ptr<const void>> Pack(const Packing& packing,
                                                 const void* data,
                                                 device::Stream& stream);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_EXECUTION_H_
