// A blob is an object or a primitive that is cached under a name. Blobs use a
// context's sessions, budget and counters. paddle.h is built on this header;
// use it to give another framework's kernels the cache interface that they
// expect.
//
// A blob belongs to the session and the input shape that were current when it
// was stored. In the default session, it also belongs to the thread that stored
// it. Like any entry, a blob may be evicted at any time. Everything here is
// thread-safe.

#ifndef PRIMCACHE_BLOBS_H_
#define PRIMCACHE_BLOBS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <typeinfo>

#include "absl/status/statusor.h"
#include "primcache/custom.h"

namespace primcache::blobs {
#pragma GCC visibility push(default)

struct Name {
  std::string_view text;
  // Distinguishes several blobs with the same `text`, so that the caller need
  // not build a new string for each.
  int part = 0;
  // If true, a blob in the default session is shared by all threads, and is
  // kept when they exit.
  bool across_threads = false;
  // Stored with the blob, so that Erase() can select it. Not part of the key.
  const void* owner = nullptr;
};

struct Object {
  // Null if no object has the name. Holding this pointer keeps the object alive
  // after it is evicted.
  std::shared_ptr<void> value;
  const std::type_info* type = nullptr;
};

// What an object may hold. Two threads cannot safely use one of oneDNN's
// primitives or memory objects, so a blob that holds any is private to the
// thread that stored it, in every session.
enum class Holds : uint8_t {
  // Nothing of oneDNN's. Or it is a dnnl::memory, for which each other thread
  // gets a memory object of its own over the same buffer.
  kData,
  kPrimitives,
  // Whatever this thread has from MakePrimitive() and Allocate() that is still
  // alive and that no blob is charged for, and the primitives that it has got
  // since Get() missed the name. The charge is at least the size of the former.
  kUnknown,
};

// Stores `object`, replacing any object with that name, and charges `bytes` to
// the budget. It is evicted with any blob that the thread has stored or fetched
// since Get() missed the name, because it may be keeping that blob alive.
absl::Status Set(Context& context, const Name& name, Object object,
                 size_t bytes, Holds holds = Holds::kData);
absl::StatusOr<Object> Get(Context& context, const Name& name);

// Returns a memory object with a new buffer, which a blob may come to hold.
absl::StatusOr<dnnl::memory> Allocate(Context& context,
                                      const dnnl::memory::desc& desc);

// What to charge for a primitive or a descriptor that the caller has made.
absl::StatusOr<size_t> BytesOf(Context& context,
                               const dnnl::primitive& primitive);
size_t BytesOf(const dnnl::primitive_desc_base& descriptor);

// Works like primcache::GetPrimitive(). A primitive and an object may have the
// same name without conflict.
absl::StatusOr<Primitive> GetPrimitive(Context& context, const Name& name,
                                       PrimitiveFactory factory);
absl::StatusOr<std::optional<Primitive>> FindPrimitive(Context& context,
                                                       const Name& name);

// Erases the blobs that were stored with this `owner`, in every session. If
// `owner` is null, erases all blobs.
void Erase(Context& context, const void* owner);

struct Counts {
  size_t blobs = 0;   // Blobs in all sessions.
  size_t shapes = 0;  // Input shapes with a blob in the current session.
};
Counts Count(Context& context);

#pragma GCC visibility pop
}  // namespace primcache::blobs

#endif  // PRIMCACHE_BLOBS_H_
