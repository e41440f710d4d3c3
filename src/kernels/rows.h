// Loops whose results depend on whole rows or columns of floats. `to` may be
// `from`. Thread-safe.

#ifndef PRIMCACHE_KERNELS_ROWS_H_
#define PRIMCACHE_KERNELS_ROWS_H_

#include <cstdint>

#include "primcache/signature.h"

namespace primcache::kernels {

// These two combine values with what `to` holds, by kAdd, kMul, kMax or kMin.
// The first gives a result for each column, and the second one for all.
void FoldColumns(Algorithm fold, const float* from, int64_t row_step,
                 int64_t rows, int64_t columns, float* to);
void FoldRow(Algorithm fold, const float* from, int64_t count, float* to);
// What a fold starts from.
float IdentityOf(Algorithm fold);

void Softmax(const float* from, int64_t count, bool log, float* to);

// `scale` and `shift` may be null. With `rms`, the mean is not subtracted.
void Normalize(const float* from, int64_t count, bool rms, float epsilon,
               const float* scale, const float* shift, float* to);

// A softmax over a row that comes a block at a time.
struct RunningSoftmax {
  // Turns `count` scores, times `scale` and plus `mask`, into weights that are
  // not yet divided by `sum`, and makes the rest of the `width` zeros. Where
  // the mask is -inf, or 0 if it is `boolean`, the key is hidden. It may be
  // null. There must be room up to a multiple of kMostLanes. What earlier
  // blocks have added up in `result` is scaled to match.
  void Add(float* scores, float scale, const float* mask, bool boolean,
           int64_t count, int64_t width, float* result, int64_t depth);

  float most = -__builtin_inff();
  float sum = 0;
};

bool AreFinite(const float* values, int64_t count);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_ROWS_H_
