// What the loops share. It is compiled once for each target.

#if defined(PRIMCACHE_KERNELS_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PRIMCACHE_KERNELS_VECTORS_INL_H_
#undef PRIMCACHE_KERNELS_VECTORS_INL_H_
#else
#define PRIMCACHE_KERNELS_VECTORS_INL_H_
#endif

#include <cmath>
#include <cstdint>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag kFloats;
inline constexpr hn::RebindToSigned<Tag> kInts;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
// In a cache line.
inline constexpr int kLineFloats = 16;

HWY_INLINE Vector All(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector Read(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Write(Vector value, float* to) {
  hn::StoreU(value, kFloats, to);
}
// For values that are used several times, which GCC would read again for each.
HWY_INLINE Vector ReadOnce(const float* from) {
  Vector value = Read(from);
#if HWY_ARCH_X86 && HWY_MAX_BYTES > 16
  asm("" : "+v"(value.raw));
#endif
  return value;
}
// These two touch no more than `count` floats.
HWY_INLINE Vector ReadSome(const float* from, int64_t count) {
  if (count >= kLanes) [[likely]] {
    return Read(from);
  }
  return hn::LoadN(kFloats, from, count);
}
HWY_INLINE void WriteSome(Vector value, float* to, int64_t count) {
  if (count >= kLanes) [[likely]] {
    return Write(value, to);
  }
  hn::StoreN(value, kFloats, to, count);
}

// These three keep a NaN in `x`. On x86 a maximum gives its second operand
// then.
HWY_INLINE Vector AtLeast(Vector x, Vector least) {
  return HWY_ARCH_X86 ? hn::Max(least, x) : hn::IfThenElse(x < least, least, x);
}
HWY_INLINE Vector AtMost(Vector x, Vector most) {
  return HWY_ARCH_X86 ? hn::Min(most, x) : hn::IfThenElse(x > most, most, x);
}
HWY_INLINE Vector Clamped(Vector x, Vector least, Vector most) {
  return AtMost(AtLeast(x, least), most);
}

// These two keep a NaN in either.
HWY_INLINE Vector Greater(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b));
}
HWY_INLINE Vector Lesser(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b));
}

// The coefficients start with that of the highest power.
template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float first, Rest... rest) {
  Vector sum = All(first);
  ((sum = hn::MulAdd(sum, x, All(rest))), ...);
  return sum;
}

// Right for NaNs and infinities too, which Highway's own is not. Results below
// 3e-38 are 0.
HWY_INLINE Vector Exp(Vector x) {
  const Vector least = All(-86.5F);
  const Vector held = Clamped(x, least, All(89));
  // Adding this leaves the nearest whole number, plus 126, in the low bits.
  const Vector large = All(0x1.8p23F + 126);
  const Vector sum = hn::MulAdd(held, All(1.44269504F), large);
  const Vector whole = sum - large;
  const Vector rest = hn::MulAdd(whole, All(2.12194440e-4F),
                                 hn::MulAdd(whole, All(-0.693359375F), held));
  // Half of 2 to that power, which cannot overflow, by twice e to the rest.
  const Vector half =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, sum)));
  return hn::IfThenZeroElse(
      x < least, half * Polynomial(rest, 0.0166249965F, 0.0837805866F,
                                   0.333342306F, 0.999984611F, 2.0F, 2.0F));
}

// Writes function(i) at to + i for vectors that cover `count` floats, which are
// at least kLanes. `to` may be what the function reads, since the last vector,
// which overlaps its neighbour, is worked out first.
template <typename Function>
HWY_INLINE void Fill(float* to, int64_t count, Function function) {
  const Vector last = function(count - kLanes);
  for (int64_t i = 0; i < count - kLanes; i += kLanes)
    Write(function(i), to + i);
  Write(last, to + count - kLanes);
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
