// oneDNN's f32 GEMM, which takes all its sizes when it is called.

#ifndef PRIMCACHE_STRATEGIES_SGEMM_H_
#define PRIMCACHE_STRATEGIES_SGEMM_H_

#include "kernels/block.h"

namespace primcache::strategies {

// Whether GEMM can read the matrix where it lies.
bool SuitsGemm(const kernels::Block& matrix, int64_t rows, int64_t columns);

// c = a x b, plus what c held if it `adds`. a is m by k, and c's rows are dense
// floats. Throws on failure.
void Gemm(const kernels::Block& a, const kernels::Block& b,
          const kernels::Block& c, int64_t m, int64_t n, int64_t k,
          bool adds = false);

}  // namespace primcache::strategies

#endif  // PRIMCACHE_STRATEGIES_SGEMM_H_
