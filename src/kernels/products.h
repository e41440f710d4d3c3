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

// The floats in such a matrix.
inline int64_t PackedSize(int64_t inputs, int64_t outputs) {
  const int64_t width = PanelWidth(outputs);
  return (outputs + width - 1) / width * width * inputs;
}

struct Matrix {
  const float* panels;
  int64_t outputs;
  // It may be null.
  const float* bias = nullptr;
  Bounds bounds = {};
  // Unless it is 0, the float that lies this far from each result is added to
  // it, before the bounds. DotRows() takes none.
  int64_t addend = 0;
};

// Multiplies the row at each address of `from` by `count` of the matrix's
// outputs, from `first` on, which starts a panel. The same one of `to` is where
// those go. A row's sums do not depend on the other rows.
void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Matrix& matrix, int64_t first, int64_t count,
                  float* const* to);

// The same for a matrix by [output, input], which suits a few outputs. The
// scatter's runs must be dense, and at least Lanes() long.
void DotRows(std::span<const float* const> from, const Scatter& scatter,
             const Matrix& matrix, float* const* to);

// Some of a panel's inputs.
struct Panel {
  const float* weights;
  int64_t width;
  // Where its outputs start in a row of results, and how many there are.
  int64_t first;
  int64_t count;
  // Whether the sums go on from those of earlier inputs.
  bool resumes;
  // What to fetch from memory meanwhile.
  std::span<const float> next;
  // Of those outputs. It may be null.
  const float* bias = nullptr;
  Bounds bounds = {};
  int64_t addend = 0;
  // If `count` is more than `width`, how far on the next panel's weights are.
  int64_t beside = 0;
};

// One step of MultiplyRows(), for a caller that cuts up the matrix itself.
void MultiplyPanel(std::span<const float* const> from, const Scatter& scatter,
                   const Panel& panel, float* const* to);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_PRODUCTS_H_
