// Caller-made primitives, for what the typed ops do not cover. They have the
// same sessions, limits and counters. This header includes oneDNN's.
//
// Thread-safe, but for the two methods that are for one thread.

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
  // A buffer laid out as the primitive asks. Its size is checked.
  Argument(int arg, const void* buffer, size_t size)
      : id(arg), data(buffer), bytes(size) {}
  // A memory object, as scales, zero points and run-time dims need. Its
  // descriptor is checked.
  Argument(int arg, const dnnl::memory& object)
      : id(arg), memory(object.get(/*allow_empty=*/true)) {}

  int id;
  const void* data = nullptr;
  size_t bytes = 0;
  dnnl_memory_t memory = nullptr;
};

// Keeps a compiled primitive alive, even past its eviction or its context.
class Primitive {
 public:
  // Supplies the scratchpad itself. Any thread may call this; it is cheapest on
  // the one that got the handle.
  absl::Status Execute(Context& context,
                       absl::Span<const Argument> arguments) const;

  // What the primitive expects of an argument; empty if oneDNN does not say.
  dnnl::memory::desc ArgumentDesc(int id) const;
  // Valid while this handle lives.
  const_dnnl_primitive_desc_t descriptor() const;

  // A memory object for an argument, the same each time, to point at a buffer.
  // Execute() need not check its descriptor. Only for the thread that got the
  // handle.
  dnnl::memory ArgumentMemory(int id) const;

  // A place for what the caller keeps beside the primitive, such as memory
  // objects. It is only for the thread that got the handle, and is freed with
  // that thread's entry.
  std::shared_ptr<void>& thread_state() const;

 private:
  friend class runtime::CustomBinding;
  explicit Primitive(std::shared_ptr<runtime::CustomBinding> binding)
      : binding_(std::move(binding)) {}

  std::shared_ptr<runtime::CustomBinding> binding_;
};

// Builds a descriptor on `engine` with `attributes`, which it may add to. They
// ask for a user scratchpad, without which threads corrupt each other's
// results. An exception comes back as a status.
using PrimitiveFactory =
    absl::FunctionRef<absl::StatusOr<dnnl::primitive_desc_base>(
        const dnnl::engine& engine, dnnl::primitive_attr& attributes)>;

// The primitive that `key` names in the current session, made by `factory` if
// there is none. The key must cover all that the factory reads; the engine,
// the thread count and the math mode are added to it. Since a key may mean
// something else elsewhere, sessions do not share these primitives.
absl::StatusOr<Primitive> GetPrimitive(Context& context, std::string_view key,
                                       PrimitiveFactory factory);

// The engine of the calling thread's ops. Empty if the context's status is not
// OK.
const dnnl::engine& EngineOf(const Context& context);

// The embedder's own engine, for Options::device. Each engine object has its
// own entries.
absl::StatusOr<Device> AdoptEngine(const dnnl::engine& engine);
// The embedder's own in-order stream, for a StreamScope. Adopt it once, not for
// each op.
absl::StatusOr<DeviceStream> AdoptStream(const dnnl::stream& stream);
const dnnl::stream& NativeStream(const DeviceStream& stream);

// The oneDNN descriptor of a typed op, for use without the cache.
struct NativeOp {
  dnnl::primitive_desc_base descriptor;
  // The DNNL_ARG_* value and the descriptor of each operand, in their order.
  std::vector<std::pair<int, dnnl::memory::desc>> arguments;
};

// Fails where the op is more than one primitive over the caller's buffers.
// The descriptor asks for a user scratchpad.
absl::StatusOr<NativeOp> ToNative(const Signature& signature,
                                  const dnnl::engine& engine);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CUSTOM_H_
