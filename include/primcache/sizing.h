// Estimates a cache's memory and hit rate without compiling or running ops.

#ifndef PRIMCACHE_SIZING_H_
#define PRIMCACHE_SIZING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

// Estimates the bytes that a budget is charged for one primitive that uses the
// kernel `implementation`, such as "brg_matmul:avx2". The estimate leaves out
// the cache's own bookkeeping. Thread-safe.
size_t EstimateBytes(OpKind kind, std::string_view implementation,
                     int post_ops);

// Simulates a cache with the same eviction policy as a context, using IDs in
// place of primitives. Not thread-safe.
class CacheModel {
 public:
  explicit CacheModel(size_t capacity);
  ~CacheModel();
  CacheModel(const CacheModel&) = delete;
  CacheModel& operator=(const CacheModel&) = delete;

  // Looks `id` up, and caches it if it misses. Returns whether it hit.
  bool Use(uint64_t id, size_t bytes);
  // The total size of the IDs that are cached now.
  size_t bytes() const;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_SIZING_H_
