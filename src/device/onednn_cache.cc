#include "device/onednn_cache.h"

#include <atomic>
#include <cstdlib>

#include "oneapi/dnnl/dnnl.h"
#include "process/fork.h"

namespace primcache::device {
namespace {

process::Mutex mutex;
int takeovers ABSL_GUARDED_BY(mutex) = 0;
int capacity_before ABSL_GUARDED_BY(mutex) = 0;
std::atomic<bool> cache_destroyed{false};

// oneDNN's cache is a static, made on first use, and touching it after its
// destructor crashes. A handler registered after that use runs just before.
int Capacity() {
  int capacity = 0;
  if (!cache_destroyed) dnnl_get_primitive_cache_capacity(&capacity);
  [[maybe_unused]] static const int registered =
      std::atexit([] { cache_destroyed = true; });
  return capacity;
}

void SetCapacity(int capacity) {
  if (!cache_destroyed) dnnl_set_primitive_cache_capacity(capacity);
}

}  // namespace

size_t OneDnnCacheCapacity() { return Capacity(); }

void EmptyOneDnnCache() {
  const process::Lock lock(mutex);
  const int capacity = Capacity();
  SetCapacity(0);
  SetCapacity(capacity);
}

OneDnnCacheTakeover::OneDnnCacheTakeover() {
  const process::Lock lock(mutex);
  if (takeovers++ == 0) capacity_before = Capacity();
  SetCapacity(0);
}

OneDnnCacheTakeover::~OneDnnCacheTakeover() {
  const process::Lock lock(mutex);
  // If the process has set a capacity of its own since, that stands.
  if (--takeovers == 0 && Capacity() == 0) SetCapacity(capacity_before);
}

}  // namespace primcache::device
