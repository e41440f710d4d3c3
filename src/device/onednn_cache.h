// oneDNN's own primitive cache, which belongs to the whole process. While it is
// on, it keeps alive what we evict. Thread-safe.

#ifndef PRIMCACHE_DEVICE_ONEDNN_CACHE_H_
#define PRIMCACHE_DEVICE_ONEDNN_CACHE_H_

#include <cstddef>

namespace primcache::device {

size_t OneDnnCacheCapacity();
void EmptyOneDnnCache();

// Turns it off until the last of these goes, and then restores its capacity.
class OneDnnCacheTakeover {
 public:
  OneDnnCacheTakeover();
  ~OneDnnCacheTakeover();
  OneDnnCacheTakeover(const OneDnnCacheTakeover&) = delete;
  OneDnnCacheTakeover& operator=(const OneDnnCacheTakeover&) = delete;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_ONEDNN_CACHE_H_
