// Estimates the memory that a compiled primitive keeps resident. oneDNN has no
// call that reports it; docs/memory.md says how the figures were measured.

#ifndef PRIMCACHE_PLAN_FOOTPRINT_H_
#define PRIMCACHE_PLAN_FOOTPRINT_H_

#include <cstddef>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::ops {

size_t EstimateFootprint(const dnnl::primitive_desc_base& descriptor);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_FOOTPRINT_H_
