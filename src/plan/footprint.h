// Estimates the memory that a compiled primitive keeps resident. oneDNN has no
// call that reports it; `primcache footprint` measures the real sizes.

#ifndef PRIMCACHE_PLAN_FOOTPRINT_H_
#define PRIMCACHE_PLAN_FOOTPRINT_H_

#include <cstddef>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::plan {

size_t EstimateFootprint(const dnnl::primitive_desc_base& descriptor);

}  // namespace primcache::plan

#endif  // PRIMCACHE_PLAN_FOOTPRINT_H_
