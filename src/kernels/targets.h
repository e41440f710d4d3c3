// Has Highway compile a file once for each width of vector. Include it first.
//
// Only Highway's headers are used. Its library would choose the target by the
// CPU alone and for the whole process, but ours must follow oneDNN's limit.

#ifndef PRIMCACHE_KERNELS_TARGETS_H_
#define PRIMCACHE_KERNELS_TARGETS_H_

#define HWY_DISABLED_TARGETS                                             \
  ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | \
    HWY_SCALAR)
#define HWY_IS_DEBUG_BUILD 0

#include <type_traits>
#include "kernels/width.h"

namespace primcache::kernels {

template <typename Function>
Function* ForWidth(Function* narrow, std::type_identity_t<Function>* avx2,
                   std::type_identity_t<Function>* avx512) {
  Function* const wide = VectorBits() == 512   ? avx512
                         : VectorBits() == 256 ? avx2
                                               : nullptr;
  return wide != nullptr ? wide : narrow;
}

}  // namespace primcache::kernels

#define PRIMCACHE_VECTORIZED(name)                            \
  ForWidth(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), \
           HWY_CHOOSE_AVX3(name))

#endif  // PRIMCACHE_KERNELS_TARGETS_H_
