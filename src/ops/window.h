// The geometry of a window that slides over the spatial dims of a tensor.

#ifndef PRIMCACHE_OPS_WINDOW_H_
#define PRIMCACHE_OPS_WINDOW_H_

#include "absl/status/statusor.h"
#include "primcache/signature.h"

namespace primcache::ops {

// Gives the strides, dilations and padding a value for each of `spatial` dims.
absl::Status ResolveWindow(Signature& signature, int spatial);
// As ExpectDims() for dst, naming the window that gives `dims`.
absl::Status ExpectWindowedDst(Signature& signature, const Dims& dims);

absl::Status ResolveKernel(Signature& signature, int spatial);

// The last `count` of `dims`.
Dims Spatial(const Dims& dims, int count);

// The places that `kernel` takes over `input`. Both are spatial dims only.
absl::StatusOr<Dims> SlideWindow(const Signature& signature, const Dims& input,
                                 const Dims& kernel);

// The reverse: the size of the input over which it takes `places`.
absl::StatusOr<Dims> SpreadWindow(const Signature& signature,
                                  const Dims& places, const Dims& kernel);

// `head` followed by `tail`.
Dims Join(Dims head, const Dims& tail);
Dims Repeat(int count, int64_t value);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_WINDOW_H_
