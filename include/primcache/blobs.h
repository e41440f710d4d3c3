// Objects and primitives cached under a name, with the sessions, budget and
// counters of a context. This is what paddle.h is built on; use it to give
// another framework's kernels the interface that they expect.
//
// A blob belongs to the session and the input shape that were current when it
// was stored, and in the default session to that thread. Like any entry, it may
// be evicted at any time. Everything here is thread-safe.

#ifndef PRIMCACHE_BLOBS_H_
#define PRIMCACHE_BLOBS_H_

#include <cstddef>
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
  // Tells apart several blobs under one text, without building a string.
  int part = 0;
  // In the default session, shared by all threads and kept when they exit.
  bool across_threads = false;
  // Recorded when storing, for Erase(). No part of the key.
  const void* owner = nullptr;
};

struct Object {
  // Null if there is none. Holding it keeps it alive past its eviction.
  std::shared_ptr<void> value;
  const std::type_info* type = nullptr;
};

// Replaces any object of that name, and charges `bytes` to the budget.
absl::Status Set(Context& context, const Name& name, Object object,
                 size_t bytes);
absl::StatusOr<Object> Get(Context& context, const Name& name);

// As primcache::GetPrimitive(). Primitives and objects have separate names.
absl::StatusOr<Primitive> GetPrimitive(Context& context, const Name& name,
                                       PrimitiveFactory factory);
absl::StatusOr<std::optional<Primitive>> FindPrimitive(Context& context,
                                                       const Name& name);

// In every session: those stored with this owner, or all of them for null.
void Erase(Context& context, const void* owner);

struct Counts {
  size_t blobs = 0;   // In all sessions.
  size_t shapes = 0;  // That have a blob in the current session.
};
Counts Count(Context& context);

#pragma GCC visibility pop
}  // namespace primcache::blobs

#endif  // PRIMCACHE_BLOBS_H_
