#include "compose/row_loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "oneapi/dnnl/dnnl.h"

namespace primcache::ops {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma"),
  gnu::flatten]] auto WithAvx512(Loop loop) {
  return loop();
}
template <typename Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] auto WithAvx2(Loop loop) {
  return loop();
}

bool Has(dnnl_cpu_isa_t wanted) {
  static const dnnl_cpu_isa_t kPresent = dnnl_get_effective_cpu_isa();
  return (kPresent & wanted) == wanted;
}
#endif

template <typename Loop>
auto Vectorized(Loop loop) {
#ifdef __x86_64__
  if (Has(dnnl_cpu_isa_avx512_core)) return WithAvx512(loop);
  if (Has(dnnl_cpu_isa_avx2)) return WithAvx2(loop);
#endif
  return loop();
}

uint32_t Bits(float value) { return std::bit_cast<uint32_t>(value); }
float Float(uint32_t bits) { return std::bit_cast<float>(bits); }

// To the nearest, for sizes below 2 to the 22nd. Adding a large number leaves
// the integer in the low bits.
int32_t Rounded(float value) {
  constexpr float kLarge = 0x1.8p23F;
  return static_cast<int32_t>(Bits(value + kLarge) - Bits(kLarge));
}

// Each type says how it is stored, and converts to and from a float.
struct F32 {
  using Stored = float;
  static float Load(float value) { return value; }
  static float Store(float value) { return value; }
};
struct Bf16 {
  using Stored = uint16_t;
  static float Load(uint32_t bits) { return Float(bits << 16); }
  static uint16_t Store(float value) {
    const uint32_t bits = Bits(value);
    return std::isnan(value) ? 0x7fc0
                             : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};
struct F16 {
  using Stored = uint16_t;
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static float Load(uint32_t bits) {
    const uint32_t size = bits & 0x7fff;
    const uint32_t wide =
        size < 0x400
            ? Bits(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F)
            : (size << 13) + (size < 0x7c00 ? kRebias : 2 * kRebias);
    return Float(wide | (bits & 0x8000) << 16);
  }
  static uint16_t Store(float value) {
    const float size = std::abs(value);
    const uint32_t bits = Bits(size);
    const uint32_t normal = (bits - kRebias + 0xfff + (bits >> 13 & 1)) >> 13;
    const uint32_t narrow = std::isnan(size)  ? 0x7e00
                            : size < 0x1p-14F ? Rounded(size * 0x1p24F)
                                              : std::min(normal, 0x7c00U);
    return narrow | (Bits(value) >> 16 & 0x8000);
  }
};

// Calls visit(the element, its index) for each of a row's.
template <typename Stored, typename Visit>
void ForEach(const Row& row, int64_t count, Visit visit) {
  Vectorized(
      [=, data = reinterpret_cast<Stored*>(row.data), stride = row.stride] {
        if (stride == 1) {
          for (int64_t i = 0; i < count; ++i) visit(data[i], i);
        } else {
          for (int64_t i = 0; i < count; ++i) visit(data[i * stride], i);
        }
      });
}

// The same for a float type, which `visit` gets first.
template <typename Visit>
void ForEachFloat(const Row& row, int64_t count, Visit visit) {
  const auto as = [&]<typename Type>(Type type) {
    ForEach<typename Type::Stored>(
        row, count, [=](auto& value, int64_t i) { visit(type, value, i); });
  };
  row.type == DataType::kF32   ? as(F32())
  : row.type == DataType::kF16 ? as(F16())
                               : as(Bf16());
}

// Turns a float's bits into an integer that sorts as the float does, and back.
// The compiler will not use vectors for a maximum of floats that may be NaNs.
int32_t Flipped(int32_t bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
int32_t Rank(float value) { return Flipped(std::bit_cast<int32_t>(value)); }
float OfRank(int32_t rank) { return std::bit_cast<float>(Flipped(rank)); }

float Greatest(const float* values, int64_t count, float least) {
  int32_t most = Rank(least);
  for (int64_t i = 0; i < count; ++i) most = std::max(most, Rank(values[i]));
  return OfRank(most);
}

// The least and the greatest of the values and 0. A NaN comes out as one of
// them.
std::pair<float, float> RangeOf(const float* values, int64_t count) {
  int32_t least = 0;
  int32_t most = 0;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, Rank(values[i]));
    most = std::max(most, Rank(values[i]));
  }
  return {OfRank(least), OfRank(most)};
}

// Taylor's coefficients for 2 to the x.
constexpr float Coefficient(int power) {
  double value = 1;
  for (int i = 1; i <= power; ++i) value *= std::numbers::ln2 / i;
  return static_cast<float>(value);
}

// For x of 0 or less.
float Exp(float x) {
  constexpr float kTerms[] = {Coefficient(5), Coefficient(4), Coefficient(3),
                              Coefficient(2), Coefficient(1), 1};
  const float exponent = x * std::numbers::log2e_v<float>;
  const int32_t whole = Rounded(exponent);
  const float fraction = exponent - static_cast<float>(whole);
  float sum = Coefficient(6);
  for (float term : kTerms) sum = sum * fraction + term;
  const float value = sum * Float((static_cast<uint32_t>(whole) + 127) << 23);
  return exponent < -126 ? 0 : value;
}

// Returns their sum.
float Exponentiate(const float* from, float most, int64_t count, float* to) {
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += to[i] = Exp(from[i] - most);
  return sum;
}

}  // namespace

void Widen(const Row& from, int64_t count, float* to) {
  ForEachFloat(from, count, [to](auto type, auto value, int64_t i) {
    to[i] = type.Load(value);
  });
}

void Narrow(const float* from, float factor, int64_t count, const Row& to) {
  ForEachFloat(to, count, [=](auto type, auto& value, int64_t i) {
    value = type.Store(from[i] * factor);
  });
}

void ApplyMask(const Row& mask, int64_t count, float* scores) {
  if (BitWidth(mask.type) == 8) {
    return ForEach<uint8_t>(mask, count, [scores](uint8_t seen, int64_t i) {
      scores[i] = seen != 0 ? scores[i] : -kInfinity;
    });
  }
  ForEachFloat(mask, count, [scores](auto type, auto value, int64_t i) {
    scores[i] += type.Load(value);
  });
}

void SoftmaxRows(const float* from, int64_t rows, int64_t width, float* to) {
  Vectorized([=] {
    for (int64_t first = 0; first < rows * width; first += width) {
      const float most = Greatest(from + first, width, -kInfinity);
      const float factor =
          1 / Exponentiate(from + first, most, width, to + first);
      for (int64_t i = first; i < first + width; ++i) to[i] *= factor;
    }
  });
}

void RunningSoftmax::Add(float* scores, int64_t count, int64_t width,
                         float* result, int64_t depth) {
  Vectorized([=, this] {
    const int64_t padded = (count + kLanes - 1) / kLanes * kLanes;
    std::fill(scores + count, scores + padded, -kInfinity);
    if (padded < width) std::fill(scores + padded, scores + width, 0.0F);
    const float before = most;
    most = Greatest(scores, padded, before);
    if (most != before && before != -kInfinity) {
      const float factor = Exp(before - most);
      sum *= factor;
      for (int64_t i = 0; i < depth; ++i) result[i] *= factor;
    }
    sum += Exponentiate(scores, most == -kInfinity ? 0 : most, padded, scores);
  });
}

RowScale QuantizeRow(const float* from, int64_t count, int top, uint8_t* to) {
  return Vectorized([=]() -> RowScale {
    const auto [least, most] = RangeOf(from, count);
    // In double precision, in which no range of floats overflows.
    const auto scale = static_cast<float>((double{most} - least) / top);
    if (!std::isnormal(scale)) {
      std::fill_n(to, count, 0);
      return {std::isfinite(scale) ? 0 : kNan};
    }
    const float inverse = 1 / scale;
    const int32_t zero = Rounded(-least * inverse);
    for (int64_t i = 0, end = count, limit = top; i < end; ++i)
      to[i] = std::clamp<int32_t>(Rounded(from[i] * inverse) + zero, 0,
                                  static_cast<int32_t>(limit));
    return {scale, zero};
  });
}

float QuantizeSignedRow(const float* from, int64_t count, const Row& to) {
  const auto [least, most] = Vectorized([=] { return RangeOf(from, count); });
  if (!std::isfinite(least) || !std::isfinite(most)) return kNan;
  const float scale = std::max(-least, most) / 127;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  ForEach<int8_t>(to, count, [=](int8_t& value, int64_t i) {
    value = static_cast<int8_t>(Rounded(from[i] * inverse));
  });
  return scale;
}

void DequantizeRow(const int32_t* products, RowScale row, const int32_t* sums,
                   const float* scales, const float* biases, int64_t count,
                   float* to) {
  Vectorized([=] {
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<float>(products[i] - row.zero * sums[i]) * row.scale *
                  scales[i] +
              biases[i];
  });
}

}  // namespace primcache::ops
