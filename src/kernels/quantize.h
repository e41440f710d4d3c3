// Rows of floats to bytes, and sums of their products back. Thread-safe.

#ifndef PRIMCACHE_KERNELS_QUANTIZE_H_
#define PRIMCACHE_KERNELS_QUANTIZE_H_

#include <cstdint>

namespace primcache::kernels {

// A byte q of a quantized row stands for scale x (q - zero). The scale is a
// double, since that of a row of tiny values is below the range of a float.
struct RowScale {
  double scale = 0;
  int32_t zero = 0;
};

// To the values from 0 to `top`. The scale is a NaN unless all are finite.
RowScale QuantizeRow(const float* from, int64_t count, int top, uint8_t* to);
// To the values from -127 to 127, with no zero point. Returns the scale.
float QuantizeSignedRow(const float* from, int64_t count, int8_t* to);

// Multiplies a row, padded with zeros, by seeded signs and then by Hadamard
// matrices in blocks of 16 to 128. That keeps the product of any two rows as it
// was.
constexpr int64_t RotatedCount(int64_t count) { return (count + 15) / 16 * 16; }
void Rotate(const float* from, int64_t count, float* to);
// In place, on a row of a RotatedCount().
void RotateBack(float* values, int64_t count);

// From a quantized row's products with the columns of the weights, and those
// columns' sums and scales. `to` may be `products`.
void DequantizeRow(const int32_t* products, RowScale row, const int32_t* sums,
                   const float* scales, int64_t count, float* to);

// Whether each byte is from `least` to `most`, and whether each is even. With a
// negative `least`, the bytes are signed.
bool AreWithin(const uint8_t* bytes, int64_t count, int least, int most);
bool AreEven(const uint8_t* bytes, int64_t count);
uint32_t GreatestSize(const int32_t* values, int64_t count);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_QUANTIZE_H_
