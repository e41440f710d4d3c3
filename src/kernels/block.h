// Rows and columns of a tensor, and copies between them. Thread-safe.

#ifndef PRIMCACHE_KERNELS_BLOCK_H_
#define PRIMCACHE_KERNELS_BLOCK_H_

#include <cstddef>
#include <cstdint>

#include "kernels/types.h"

namespace primcache::kernels {

// Steps are in elements, which have 8 bits or more. A step of 0 repeats values.
struct Block {
  static Block Of(const float* data, int64_t row_step) {
    return {DataType::kF32,
            reinterpret_cast<std::byte*>(const_cast<float*>(data)), row_step};
  }

  // `column` must be the first of a run.
  Block At(int64_t row, int64_t column) const {
    Block part = *this;
    if (run > 1) column /= run;
    part.data += (row * row_step + column * column_step) * ByteWidth(type);
    return part;
  }
  // Whether each row is a plain array of floats.
  bool IsFloatRows() const {
    return type == DataType::kF32 && column_step == 1 && run == 1;
  }
  float* floats() const { return reinterpret_cast<float*>(data); }

  DataType type = DataType::kF32;
  std::byte* data = nullptr;
  int64_t row_step = 0;
  int64_t column_step = 1;
  // In a blocked layout, this many columns are neighbours, and `column_step`
  // leads from one such run to the next. It is a power of two.
  int64_t run = 1;
};

// Between two types, values go through f32, round to the nearest and saturate.
// The blocks must not overlap.
void Copy(const Block& from, const Block& to, int64_t rows, int64_t columns);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_BLOCK_H_
