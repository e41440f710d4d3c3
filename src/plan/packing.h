// A conversion of weights from the caller's layout to a kernel's. Thread-safe.

#ifndef PRIMCACHE_PLAN_PACKING_H_
#define PRIMCACHE_PLAN_PACKING_H_

#include <cstdint>
#include <memory>

#include "device/engine.h"

namespace primcache::ops {

struct Packing {
  // The one Packing for these, so that primitives for different shapes that
  // want the same layout share a copy. Only oneDNN can compare descriptors in
  // full: it hides the compensation that it stores behind int8 weights.
  static std::shared_ptr<const Packing> Of(const dnnl::memory::desc& from,
                                           const dnnl::memory::desc& to,
                                           const device::Engine& engine);

  // Never reused.
  uint64_t id = 0;
  uint32_t engine = 0;
  dnnl::memory::desc from;
  dnnl::memory::desc to;
  bool copies = false;
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_PACKING_H_
