// A conversion of weights from the caller's layout to a kernel's. Thread-safe.

#ifndef PRIMCACHE_PLAN_PACKING_H_
#define PRIMCACHE_PLAN_PACKING_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "device/stream.h"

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

// A new buffer with `data` converted into it. This waits for the stream, since
// others will read the buffer.
absl::StatusOr<std::shared_ptr<const void>> Pack(const Packing& packing,
                                                 const void* data,
                                                 device::Stream& stream);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_PACKING_H_
