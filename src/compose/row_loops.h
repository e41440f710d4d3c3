// Our own loops over rows of numbers, compiled for each width of vector. They
// use the widest that oneDNN does, so ONEDNN_MAX_CPU_ISA limits them too.
// Strides are in elements. Thread-safe.

#ifndef PRIMCACHE_COMPOSE_ROW_LOOPS_H_
#define PRIMCACHE_COMPOSE_ROW_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "primcache/tensor.h"

namespace primcache::ops {

// A row in any float type, or of bytes.
struct Row {
  DataType type;
  std::byte* data;
  int64_t stride = 1;
};

void Widen(const Row& from, int64_t count, float* to);
// Stores `factor` times each value, in a float type.
void Narrow(const float* from, float factor, int64_t count, const Row& to);

// Adds a float mask to the scores. A mask of bytes hides them where it is 0.
void ApplyMask(const Row& mask, int64_t count, float* scores);

// Over dense rows. `to` may be `from`.
void SoftmaxRows(const float* from, int64_t rows, int64_t width, float* to);

// A softmax over a row that comes a block at a time.
struct RunningSoftmax {
  static constexpr int64_t kLanes = 16;

  // Turns `count` scores into weights that are not yet divided by `sum`, and
  // makes the rest of the `width` zeros. There must be room up to a multiple of
  // kLanes. What earlier blocks have added up in `result` is scaled to match.
  void Add(float* scores, int64_t count, int64_t width, float* result,
           int64_t depth);

  float most = -__builtin_inff();
  float sum = 0;
};

// A byte q of a quantized row stands for scale x (q - zero).
struct RowScale {
  float scale = 0;
  int32_t zero = 0;
};

// To the values from 0 to `top`. The scale is a NaN unless all are finite.
RowScale QuantizeRow(const float* from, int64_t count, int top, uint8_t* to);
// To the values from -127 to 127, with no zero point.
float QuantizeSignedRow(const float* from, int64_t count, const Row& to);
// From a quantized row's products with the columns of the weights, and those
// columns' sums, scales and biases.
void DequantizeRow(const int32_t* products, RowScale row, const int32_t* sums,
                   const float* scales, const float* biases, int64_t count,
                   float* to);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_ROW_LOOPS_H_
