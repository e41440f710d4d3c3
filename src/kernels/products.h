// Products of rows of floats, read where they lie, with a packed matrix. Its
// next panel is fetched from memory while the products go on. Thread-safe.

#ifndef PRIMCACHE_KERNELS_PRODUCTS_H_
#define PRIMCACHE_KERNELS_PRODUCTS_H_

#include <cstdint>
#include <span>

#include "kernels/chain.h"

namespace primcache::kernels {

// Where a row's inputs are, from its address: `length` of them, `step` apart,
// at each of the offsets.
struct Scatter {
  static Scatter Dense(int64_t length) {
    static constexpr int64_t kAtOnce[] = {0};
    return {kAtOnce, length};
  }

  std::span<const int64_t> offsets;
  int64_t length;
  int64_t step = 1;
};

// A matrix is packed as panels of this many outputs, each by [input, output].
// Zeros fill the last one.
int64_t PanelWidth(int64_t outputs);

struct Panel {
  const float* weights;
  int64_t width;
  // Its outputs, among the matrix's.
  int64_t first;
  int64_t count;
  // The whole matrix's. It may be null.
  const float* bias = nullptr;
  Bounds bounds = {};
};

// Multiplies the row at each address of `from` by the panel. The same one of
// `to` is where that row's first output of the whole matrix goes.
void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Panel& panel, float* const* to);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_PRODUCTS_H_
