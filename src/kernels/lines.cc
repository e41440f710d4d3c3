#include "kernels/lines.h"

#include <cmath>

// clang-format off
#include "kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/lines.cc"
#include "hwy/foreach_target.h"
#include "kernels/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {
namespace {

// `fold` takes the result so far, a line's values, the line's number and the
// output's. It goes on with fewer vectors at a time once few are left.
template <int kOutputs = 1, int kVectors = 8, typename Fold>
HWY_INLINE void FoldLines(const float* from, Starts starts, float identity,
                          Fold fold, float factor, int64_t count, float* to,
                          int64_t step = 0) {
  constexpr int64_t kWidth = kVectors * kLanes;
  for (; count > kWidth - kLanes;
       count -= kWidth, from += kWidth, to += kWidth) {
    Vector results[kOutputs][kVectors];
    HWY_UNROLL(4)
    for (auto& output : results) {
      HWY_UNROLL(8)
      for (Vector& result : output) result = All(identity);
    }
    for (size_t line = 0; line < starts.size(); ++line) {
      Vector values[kVectors];
      const float* const in = from + starts[line];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        values[v] = (kOutputs > 1 ? ReadOnce : Read)(in + v * kLanes);
      HWY_UNROLL(4)
      for (int o = 0; o < kOutputs; ++o) {
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          results[o][v] = fold(results[o][v], values[v], line, o);
      }
    }
    HWY_UNROLL(4)
    for (int o = 0; o < kOutputs; ++o) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        WriteSome(results[o][v] * All(factor), to + o * step + v * kLanes,
                  v + 1 < kVectors ? kLanes : count - v * kLanes);
    }
  }
  if constexpr (kVectors > 1)
    FoldLines<kOutputs, (kVectors + 1) / 2>(from, starts, identity, fold,
                                            factor, count, to, step);
}

template <int kOutputs, int kVectors>
void Weigh(const float* from, Starts starts, const float* weights,
           int64_t count, float* to, int64_t step) {
  FoldLines<kOutputs, kVectors>(
      from, starts, 0,
      [=](Vector sum, Vector x, size_t line, int output) HWY_ATTR {
        return hn::MulAdd(x, All(weights[output * starts.size() + line]), sum);
      },
      1, count, to, step);
}

}  // namespace

void WeighLines(const float* from, Starts starts, const float* weights,
                int64_t outputs, int64_t count, float* to, int64_t step) {
  // As many sums as 16 registers have room for.
  constexpr decltype(&Weigh<1, 8>) kByOutputs[kMostWeighed] = {
      Weigh<1, 8>, Weigh<2, 4>, Weigh<3, 3>, Weigh<4, 3>};
  kByOutputs[outputs - 1](from, starts, weights, count, to, step);
}

void AddLines(const float* from, Starts starts, float factor, int64_t count,
              float* to) {
  FoldLines(
      from, starts, 0,
      [](Vector sum, Vector x, size_t, int) HWY_ATTR { return sum + x; },
      factor, count, to);
}

void GreatestOfLines(const float* from, Starts starts, int64_t count,
                     float* to) {
  FoldLines(
      from, starts, -INFINITY,
      [](Vector most, Vector x, size_t, int)
          HWY_ATTR { return Greater(most, x); },
      1, count, to);
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

void WeighLines(const float* from, Starts starts, const float* weights,
                int64_t outputs, int64_t count, float* to, int64_t step) {
  PRIMCACHE_VECTORIZED(WeighLines)(from, starts, weights, outputs, count, to,
                                   step);
}

void AddLines(const float* from, Starts starts, float factor, int64_t count,
              float* to) {
  PRIMCACHE_VECTORIZED(AddLines)(from, starts, factor, count, to);
}

void GreatestOfLines(const float* from, Starts starts, int64_t count,
                     float* to) {
  PRIMCACHE_VECTORIZED(GreatestOfLines)(from, starts, count, to);
}

}  // namespace primcache::kernels
#endif
