// For sizing a cache without running it.

#ifndef PRIMCACHE_SIZING_H_
#define PRIMCACHE_SIZING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

// What a budget is charged for a primitive of this kernel, such as
// "brg_matmul:avx2", without our own records of it. Thread-safe.
size_t EstimateBytes(OpKind kind, std::string_view implementation,
                     int post_ops);

// A context's own eviction policy, over IDs that stand for primitives. For one
// thread at a time.
class CacheModel {
 public:
  explicit CacheModel(size_t capacity);
  ~CacheModel();
  CacheModel(const CacheModel&) = delete;
  CacheModel& operator=(const CacheModel&) = delete;

  // Looks `id` up, and caches it if it misses. Returns whether it hit.
  bool Use(uint64_t id, size_t bytes);
  // Of what is cached now.
  size_t bytes() const;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_SIZING_H_
