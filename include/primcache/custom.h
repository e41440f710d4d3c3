// Caches oneDNN primitives that the caller describes, for ops that ops.h does
// not cover. These caller-made primitives use the same sessions, limits and
// counters as typed ops. This header includes oneDNN's.
//
// Thread-safe, except for Primitive::ArgumentMemory() and thread_state().

#ifndef PRIMCACHE_CUSTOM_H_
#define PRIMCACHE_CUSTOM_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "primcache/context.h"
#include "primcache/signature.h"

namespace primcache {
namespace runtime {
class CustomBinding;
}  // namespace runtime
#pragma GCC visibility push(default)

// One argument of an execution. `id` is a DNNL_ARG_* value.
struct Argument {
  // A buffer in the layout that the primitive expects. Execute() checks its
  // size.
  Argument(int arg, const void* buffer, size_t size)
      : id(arg), data(buffer), bytes(size) {}
  // A oneDNN memory object, which is required for scales, zero points and
  // tensors with run-time dims. Execute() checks its descriptor.
  Argument(int arg, const dnnl::memory& object)
      : id(arg), memory(object.get(/*allow_empty=*/true)) {}

  int id;
  const void* data = nullptr;
  size_t bytes = 0;
  dnnl_memory_t memory = nullptr;
};

// A handle to a compiled primitive. The handle keeps the primitive alive even
// after it is evicted or its context is destroyed.
class Primitive {
 public:
  // Runs the primitive. Leave the scratchpad out of `arguments`: primcache
  // supplies it. Any thread may call this, but the call is cheapest on the
  // thread that got the handle.
  absl::Status Execute(Context& context,
                       absl::Span<const Argument> arguments) const;

  // The descriptor that the primitive expects for argument `id`. Empty if
  // oneDNN does not report one.
  dnnl::memory::desc ArgumentDesc(int id) const;
  // The primitive's descriptor, which is valid while this handle exists.
  const_dnnl_primitive_desc_t descriptor() const;

  // Returns a memory object for argument `id`, which you can point at your
  // buffer. Every call returns the same object, so Execute() can skip checking
  // its descriptor. Call this only on the thread that got the handle.
  dnnl::memory ArgumentMemory(int id) const;

  // Storage for the caller's own data about this primitive, such as memory
  // objects. The data is freed with the thread's entry. Call this only on the
  // thread that got the handle.
  std::shared_ptr<void>& thread_state() const;

 private:
  friend class runtime::CustomBinding;
  explicit Primitive(std::shared_ptr<runtime::CustomBinding> binding)
      : binding_(std::move(binding)) {}

  std::shared_ptr<runtime::CustomBinding> binding_;
};

// Builds a primitive descriptor on `engine`. The factory must pass `attributes`
// to the descriptor, and may add to them first. The attributes select oneDNN's
// user scratchpad mode, without which threads would corrupt each other's
// results. If the factory throws, the exception is returned as a status.
using PrimitiveFactory =
    absl::FunctionRef<absl::StatusOr<dnnl::primitive_desc_base>(
        const dnnl::engine& engine, dnnl::primitive_attr& attributes)>;

// Returns the primitive that is cached under `key` in the current session. If
// there is none, compiles the descriptor that `factory` builds. The key must
// include every value that the factory depends on; primcache adds the engine,
// the thread count and the math mode. Sessions do not share these primitives,
// because a key may mean something else in another session.
absl::StatusOr<Primitive> GetPrimitive(Context& context, std::string_view key,
                                       PrimitiveFactory factory);

// The same for a primitive that has no key. Only oneDNN's own cache can save
// its compile, so each call counts as a miss and a compile.
absl::StatusOr<Primitive> MakePrimitive(Context& context,
                                        PrimitiveFactory factory);

// The engine that the calling thread's ops run on. Empty if the context's
// status is not OK.
const dnnl::engine& EngineOf(const Context& context);

// Wraps your own engine as a Device, for Options::device. Two engine objects
// never share entries.
absl::StatusOr<Device> AdoptEngine(const dnnl::engine& engine);
// Wraps your own stream, for use in a StreamScope. An out-of-order SYCL queue
// is refused. Adopt a stream once and reuse the result; do not adopt it again
// for each op.
absl::StatusOr<DeviceStream> AdoptStream(const dnnl::stream& stream);
const dnnl::stream& NativeStream(const DeviceStream& stream);

// The oneDNN descriptor of a typed op, for use without the cache.
struct NativeOp {
  dnnl::primitive_desc_base descriptor;
  // The DNNL_ARG_* value and the memory descriptor of each operand, in the
  // order of the signature's operands.
  std::vector<std::pair<int, dnnl::memory::desc>> arguments;
};

// Builds the oneDNN descriptor for `signature`, in user scratchpad mode. Fails
// if the op cannot run as a single primitive directly on the caller's buffers.
absl::StatusOr<NativeOp> ToNative(const Signature& signature,
                                  const dnnl::engine& engine);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CUSTOM_H_
