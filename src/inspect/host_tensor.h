// The one way in which dumps and comparisons read a tensor. It goes
// past the cache and the profiler, so looking is never itself seen.
// These throw on failure.

#ifndef PRIMCACHE_INSPECT_HOST_TENSOR_H_
#define PRIMCACHE_INSPECT_HOST_TENSOR_H_

#include <string>
#include <vector>

#include "device/engine.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::inspect {

// A new memory object with the values of `from`, as `to` lays them out.
dnnl::memory CopyTo(const std::shared_ptr<const device::Engine>& engine,
                    const dnnl::memory& from, const dnnl::memory::desc& to);
// The same, on the CPU.
dnnl::memory CopyToHost(const dnnl::memory& from, const dnnl::memory::desc& to);

// In row-major order.
std::vector<double> ValuesOf(const dnnl::memory& tensor);

// As f32, or as s32 if that is its type.
void SaveNpy(const dnnl::memory& tensor, const std::string& path);

}  // namespace primcache::inspect

#endif  // PRIMCACHE_INSPECT_HOST_TENSOR_H_
