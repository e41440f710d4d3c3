// What the files of the Paddle-style layer share.

#ifndef PRIMCACHE_PADDLE_SHARED_H_
#define PRIMCACHE_PADDLE_SHARED_H_

#include <utility>

#include "primcache/paddle/context.h"

namespace primcache::paddle {

// For blobs::Name. A handler's passes take the parts below these.
inline constexpr int kReorderPart = 3;
inline constexpr int kPersistentPart = 4;
inline constexpr int kMemoryPart = 5;

template <typename T>
T Take(absl::StatusOr<T> result) {
  Error::ThrowIfNotOk(result.status());
  return *std::move(result);
}

}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_SHARED_H_
