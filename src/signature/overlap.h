// Whether two tensors in one buffer touch.

#ifndef PRIMCACHE_SIGNATURE_OVERLAP_H_
#define PRIMCACHE_SIGNATURE_OVERLAP_H_

#include <cstdint>

#include "primcache/tensor.h"

namespace primcache {

// For normalized descriptions, where `second` starts `distance` bytes after
// `first`. It is also true for a pair that is too tangled to tell quickly.
bool ShareAByte(const TensorDesc& first, const TensorDesc& second,
                int64_t distance);

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_OVERLAP_H_
