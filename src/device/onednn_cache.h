// oneDNN's own primitive cache belongs to the whole process, and keeps alive
// the primitives that were made last, even those that we evict. It counts
// primitives and not bytes. So we list what has gone into it, and keep its
// capacity at as many as the contexts' budgets have room for. A capacity that
// the host has set is left alone. Thread-safe.

#ifndef PRIMCACHE_DEVICE_ONEDNN_CACHE_H_
#define PRIMCACHE_DEVICE_ONEDNN_CACHE_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "oneapi/dnnl/dnnl_types.h"

namespace primcache::device {

struct OneDnnCacheState {
  size_t capacity = 0;
  // Whether that is the host's choice, and not ours.
  bool set_by_host = false;
};
OneDnnCacheState StateOfOneDnnCache();

void EmptyOneDnnCache();

// A new descriptor has the ID of a live primitive's only if the cache has
// answered with that primitive.
const void* IdOf(const_dnnl_primitive_desc_t descriptor);

// One context's part of the cache. When the last one closes, the cache gets
// back the capacity that it had.
class OneDnnCacheShare {
 public:
  // `charge` is kept at the bytes that the cache can be holding for it. With
  // `turns_off`, the capacity is 0 until it closes, even if the host had set
  // another.
  OneDnnCacheShare(size_t budget, bool turns_off, std::atomic<size_t>& charge);
  ~OneDnnCacheShare() { Close(); }
  OneDnnCacheShare(const OneDnnCacheShare&) = delete;
  OneDnnCacheShare& operator=(const OneDnnCacheShare&) = delete;

  struct Primitive {
    // From IdOf(), or null.
    const void* id = nullptr;
    size_t bytes = 0;
    // Set if only oneDNN's cache can save its next compile: what Reuse() gives.
    std::shared_ptr<const void> keyless = nullptr;
  };
  // Call after each creation. `charged` is all that the budget now covers.
  void Note(const Primitive& primitive, size_t charged);

  // For a descriptor that came from the cache: notes a use of its primitive, if
  // that is one of this context's keyless ones, and returns it.
  Primitive Reuse(const void* id);

  void SetBudget(size_t budget);
  // Evicts this context's primitives, and any that are older.
  void Release();
  void Close();

 private:
  friend struct Governor;

  // The bytes that its places may take.
  size_t Limit() const;

  const bool turns_off_;
  std::atomic<size_t>& charge_;
  // The rest is guarded by the governor's mutex.
  size_t budget_;
  size_t charged_elsewhere_ = 0;
  size_t place_bytes_ = 0;
  size_t keyless_ = 0;
};

// Keeps the cache empty while it lives, so that each creation compiles, unless
// the host has set a capacity.
class OneDnnCachePause {
 public:
  OneDnnCachePause();
  ~OneDnnCachePause();
  OneDnnCachePause(const OneDnnCachePause&) = delete;
  OneDnnCachePause& operator=(const OneDnnCachePause&) = delete;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_ONEDNN_CACHE_H_
