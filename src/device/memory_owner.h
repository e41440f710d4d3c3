// A dnnl::memory shares its memory object, and any buffer that the object has
// allocated, through a std::shared_ptr that it keeps private. With that pointer
// we can tell when the last copy has gone, and make one keep another alive.

#ifndef PRIMCACHE_DEVICE_MEMORY_OWNER_H_
#define PRIMCACHE_DEVICE_MEMORY_OWNER_H_

#include <memory>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::device {

// Not so for a SYCL buffer, a sparse tensor or a host scalar.
bool IsOneAddress(const dnnl::memory& memory);

std::shared_ptr<void> OwnerOf(const dnnl::memory& memory);

// A new memory object like `original`, pointed at `data`. Each copy of it keeps
// `original` alive.
dnnl::memory ViewOf(const dnnl::memory& original, void* data);

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_MEMORY_OWNER_H_
