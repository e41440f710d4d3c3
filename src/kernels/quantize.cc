#include "kernels/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

// clang-format off
#include "kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/quantize.cc"
#include "hwy/foreach_target.h"
#include "kernels/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {
namespace {

// The least and the greatest of the values and 0. NaNs unless all are finite.
std::pair<float, float> RangeOf(const float* values, int64_t count) {
  Vector least = All(0);
  Vector most = least;
  Vector spoilt = least;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = i + kLanes <= count
                         ? Read(values + i)
                         : hn::LoadN(kFloats, values + i, count - i);
    least = hn::Min(least, x);
    most = hn::Max(most, x);
    spoilt = hn::Or(spoilt, x - x);
  }
  if (hn::ReduceSum(kFloats, spoilt) != 0) return {NAN, NAN};
  return {hn::ReduceMin(kFloats, least), hn::ReduceMax(kFloats, most)};
}

// Two floats whose product is `factor`, which one float may not hold.
std::pair<float, float> Halves(double factor) {
  const double first = factor > 0x1p100    ? 0x1p64
                       : factor < 0x1p-100 ? 0x1p-64
                                           : 1;
  return {static_cast<float>(first), static_cast<float>(factor / first)};
}

template <typename Byte>
void Round(const float* from, int64_t count, double scale, int32_t zero,
           int top, Byte* to) {
  const auto [first, second] = Halves(scale > 0 ? 1 / scale : 0);
  const hn::Rebind<Byte, Tag> bytes;
  const auto round = [=](Vector x) HWY_ATTR {
    const auto whole = hn::NearestInt(x * All(first) * All(second));
    return hn::DemoteTo(
        bytes, hn::Min(whole + hn::Set(kInts, zero), hn::Set(kInts, top)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(round(Read(from + i)), bytes, to + i);
  if (i < count)
    hn::StoreN(round(hn::LoadN(kFloats, from + i, count - i)), bytes, to + i,
               count - i);
}

// Packed files hold weights that were rotated with these, so they must not
// change.
constexpr auto kSigns = [] {
  std::array<float, 1024> signs = {};
  uint32_t state = 1;
  for (float& sign : signs)
    sign = (state = state * 1664525 + 1013904223) >> 31 != 0 ? -1 : 1;
  return signs;
}();

// A Hadamard matrix over the lanes of one vector.
HWY_INLINE Vector MixLanes(Vector x) {
  const auto stage = [&](Vector partners, int lane_bit) HWY_ATTR {
    const auto later =
        hn::TestBit(hn::Iota(kInts, 0), hn::Set(kInts, lane_bit));
    x = hn::MulAdd(
        x, hn::IfThenElse(hn::RebindMask(kFloats, later), All(-1), All(1)),
        partners);
  };
  stage(hn::Reverse2(kFloats, x), 1);
  stage(hn::Shuffle1032(x), 2);
#if HWY_MAX_BYTES >= 32
  stage(hn::SwapAdjacentBlocks(x), 4);
#endif
#if HWY_MAX_BYTES >= 64
  stage(hn::ConcatLowerUpper(kFloats, x, x), 8);
#endif
  return x;
}

// Rotates as many blocks of this size as fit from `done` on, and returns where
// they end.
template <int kSize, bool kBack>
HWY_INLINE int64_t RotateBlocks(const float* from, int64_t done, int64_t count,
                                float* to) {
  constexpr int kVectors = kSize / kLanes;
  const Vector norm = All(1 / std::sqrt(float{kSize}));
  for (; done + kSize <= count; done += kSize) {
    const float* const signs = &kSigns[done % kSigns.size()];
    Vector x[kVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kVectors; ++i)
      x[i] = MixLanes(Read(from + done + i * kLanes) *
                      (kBack ? norm : norm * Read(signs + i * kLanes)));
    HWY_UNROLL(8)
    for (int half = 1; half < kVectors; half *= 2) {
      HWY_UNROLL(16)
      for (int i = 0; i < kVectors; ++i) {
        if ((i & half) != 0) continue;
        const Vector sum = x[i] + x[i + half];
        x[i + half] = x[i] - x[i + half];
        x[i] = sum;
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kVectors; ++i)
      Write(kBack ? x[i] * Read(signs + i * kLanes) : x[i],
            to + done + i * kLanes);
  }
  return done;
}

template <bool kBack>
void RotateRow(const float* from, int64_t count, float* to) {
  int64_t done = RotateBlocks<128, kBack>(from, 0, count, to);
  done = RotateBlocks<64, kBack>(from, done, count, to);
  done = RotateBlocks<32, kBack>(from, done, count, to);
  RotateBlocks<16, kBack>(from, done, count, to);
}

// Folds term(each vector of bytes, and of zeros past the end).
template <typename Fold>
HWY_INLINE uint8_t GreatestFold(const uint8_t* bytes, int64_t count,
                                Fold fold) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t kBytes = hn::MaxLanes(tag);
  auto result = hn::Zero(tag);
  int64_t i = 0;
  for (; i + kBytes <= count; i += kBytes)
    result = fold(tag, result, hn::LoadU(tag, bytes + i));
  return hn::ReduceMax(tag,
                       fold(tag, result, hn::LoadN(tag, bytes + i, count - i)));
}

}  // namespace

RowScale QuantizeRow(const float* from, int64_t count, int top, uint8_t* to) {
  const auto [least, most] = RangeOf(from, count);
  RowScale row = {(double{most} - least) / top};
  if (row.scale > 0)
    row.zero = static_cast<int32_t>(std::lrint(-least / row.scale));
  Round(from, count, row.scale, row.zero, top, to);
  return row;
}

float QuantizeSignedRow(const float* from, int64_t count, int8_t* to) {
  const auto [least, most] = RangeOf(from, count);
  const float scale = std::max(-least, most) / 127;
  Round(from, count, scale, 0, 127, to);
  return scale;
}

void Rotate(const float* from, int64_t count, float* to) {
  if (count != RotatedCount(count))
    std::fill(std::copy_n(std::exchange(from, to), count, to),
              to + RotatedCount(count), 0.0F);
  RotateRow<false>(from, RotatedCount(count), to);
}

void RotateBack(float* values, int64_t count) {
  RotateRow<true>(values, count, values);
}

void DequantizeRow(const int32_t* products, RowScale row, const int32_t* sums,
                   const float* scales, int64_t count, float* to) {
  // The weights' scale goes between the halves, where it can make up for them.
  const auto [last, first] = Halves(row.scale);
  const auto value = [=](auto product, auto sum, Vector scale) HWY_ATTR {
    return hn::ConvertTo(kFloats, product - sum * hn::Set(kInts, row.zero)) *
           All(first) * scale * All(last);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    Write(value(hn::LoadU(kInts, products + i), hn::LoadU(kInts, sums + i),
                Read(scales + i)),
          to + i);
  if (const int64_t rest = count - i; rest > 0)
    hn::StoreN(value(hn::LoadN(kInts, products + i, rest),
                     hn::LoadN(kInts, sums + i, rest),
                     hn::LoadN(kFloats, scales + i, rest)),
               kFloats, to + i, rest);
}

bool AreWithin(const uint8_t* bytes, int64_t count, int least, int most) {
  return GreatestFold(
             bytes, count, [=](auto tag, auto so_far, auto x) HWY_ATTR {
               return hn::Max(so_far,
                              x - hn::Set(tag, static_cast<uint8_t>(least)));
             }) <= most - least;
}

bool AreEven(const uint8_t* bytes, int64_t count) {
  return GreatestFold(bytes, count, [](auto tag, auto so_far, auto x) HWY_ATTR {
           return hn::Or(so_far, hn::And(x, hn::Set(tag, 1)));
         }) == 0;
}

uint32_t GreatestSize(const int32_t* values, int64_t count) {
  const hn::RebindToUnsigned<Tag> sizes;
  auto most = hn::Zero(sizes);
  for (int64_t i = 0; i < count; i += kLanes)
    most = hn::Max(
        most,
        hn::BitCast(sizes, hn::Abs(hn::LoadN(kInts, values + i, count - i))));
  return hn::ReduceMax(sizes, most);
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

RowScale QuantizeRow(const float* from, int64_t count, int top, uint8_t* to) {
  return PRIMCACHE_VECTORIZED(QuantizeRow)(from, count, top, to);
}

float QuantizeSignedRow(const float* from, int64_t count, int8_t* to) {
  return PRIMCACHE_VECTORIZED(QuantizeSignedRow)(from, count, to);
}

void Rotate(const float* from, int64_t count, float* to) {
  PRIMCACHE_VECTORIZED(Rotate)(from, count, to);
}

void RotateBack(float* values, int64_t count) {
  PRIMCACHE_VECTORIZED(RotateBack)(values, count);
}

void DequantizeRow(const int32_t* products, RowScale row, const int32_t* sums,
                   const float* scales, int64_t count, float* to) {
  PRIMCACHE_VECTORIZED(DequantizeRow)(products, row, sums, scales, count, to);
}

bool AreWithin(const uint8_t* bytes, int64_t count, int least, int most) {
  return PRIMCACHE_VECTORIZED(AreWithin)(bytes, count, least, most);
}

bool AreEven(const uint8_t* bytes, int64_t count) {
  return PRIMCACHE_VECTORIZED(AreEven)(bytes, count);
}

uint32_t GreatestSize(const int32_t* values, int64_t count) {
  return PRIMCACHE_VECTORIZED(GreatestSize)(values, count);
}

}  // namespace primcache::kernels
#endif
