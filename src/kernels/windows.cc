#include "kernels/windows.h"

#include <algorithm>
#include <cmath>

// clang-format off
#include "kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/windows.cc"
#include "hwy/foreach_target.h"
#include "kernels/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {
namespace {

// The results whose sums stay in registers together.
constexpr int kPixels = 8;

// The results from `first` on. If the taps and the stride are known, each pixel
// is loaded once for all the results that use it. Otherwise kTaps is 0.
// With kGroups, a vector holds as many whole groups as fit, and each of their
// inputs in turn is spread over its group's outputs.
template <int kTaps, int kStride, bool kGroups, bool kAtEdge>
HWY_INLINE void DepthwisePixels(const WindowRow& row, const Slide& slide,
                                const DepthwiseFilter& filter, int64_t first) {
  const int64_t count =
      kAtEdge ? std::min<int64_t>(kPixels, row.count - first) : kPixels;
  const int64_t start = slide.first + first * slide.stride;
  const int64_t step = row.step;
  const int64_t to_step = row.to_step;
  // The pixels that are needed and inside the image.
  const auto end = static_cast<uint64_t>(
      std::clamp<int64_t>(start + (count - 1) * slide.stride +
                              (slide.taps - 1) * slide.dilation + 1,
                          0, row.width));
  const auto is_read = [=](int64_t x) {
    return !kAtEdge || static_cast<uint64_t>(x) < end;
  };
  const int64_t inputs = kGroups ? filter.inputs : 1;
  const int64_t outputs = kGroups ? filter.outputs : 1;
  const int64_t groups = kGroups ? filter.groups : row.channels;
  const int64_t together = kLanes / std::max(inputs, outputs);
  const auto first_inputs =
      hn::Mul(hn::ConvertTo(kInts, (hn::Iota(kFloats, 0) + All(0.5F)) /
                                       All(static_cast<float>(outputs))),
              hn::Set(kInts, static_cast<int>(inputs)));
  const int64_t tap_step = inputs * filter.step;
  for (int64_t next = 0; next < groups; next += together) {
    const int64_t source =
        std::min(next * inputs, std::max(groups * inputs, kLanes) - kLanes);
    const int64_t channel = kGroups ? next * outputs : source;
    // Lanes past the last whole group are written again by the next vector.
    const int64_t left = kGroups ? groups * outputs - channel : kLanes;
    const Vector bias =
        filter.bias == nullptr ? All(0) : ReadSome(filter.bias + channel, left);
    Vector sums[kPixels];
    HWY_UNROLL(8)
    for (Vector& sum : sums) sum = bias;
    for (size_t r = 0; r < row.rows.size(); ++r) {
      for (int64_t input = 0; input < inputs; ++input) {
        const float* const in = row.rows[r] + source;
        const float* const taps =
            filter.rows[r] + input * filter.step + channel;
        const auto lanes = hn::IndicesFromVec(
            kFloats,
            hn::And(hn::Add(first_inputs,
                            hn::Set(kInts, static_cast<int>(next * inputs -
                                                            source + input))),
                    hn::Set(kInts, kLanes - 1)));
        const auto read = [&](int64_t offset) HWY_ATTR {
          return kGroups ? hn::TableLookupLanes(Read(in + offset), lanes)
                         : ReadOnce(in + offset);
        };
        if constexpr (kTaps > 0) {
          Vector weights[kTaps];
          HWY_UNROLL(8)
          for (int k = 0; k < kTaps; ++k)
            weights[k] = ReadOnce(taps + k * tap_step);
          // The channels take turns over the pixels, an order that the CPU does
          // not foresee in long steps. So each fetches a share of the next
          // pixels, in the rows that the row of results before did not read.
          if (!kGroups && kStride > 1 && r + kStride >= row.rows.size()) {
            constexpr int kSpan = kPixels * kStride;
            const float* const ahead =
                row.rows[r] + (start + kSpan) * step + next * kSpan;
            HWY_UNROLL(16)
            for (int i = 0; i < kSpan * kLanes; i += kLineFloats)
              __builtin_prefetch(ahead + i);
          }
          int64_t offset = start * step;
          HWY_UNROLL(24)
          for (int j = 0; j < (kPixels - 1) * kStride + kTaps;
               ++j, offset += step) {
            if (!is_read(start + j)) continue;
            const Vector x = read(offset);
            HWY_UNROLL(8)
            for (int p = 0; p < kPixels; ++p) {
              if (const int k = j - p * kStride; k >= 0 && k < kTaps)
                sums[p] = hn::MulAdd(x, weights[k], sums[p]);
            }
          }
        } else {
          for (int64_t k = 0; k < slide.taps; ++k) {
            const Vector weight = Read(taps + k * tap_step);
            int64_t x = start + k * slide.dilation;
            HWY_UNROLL(8)
            for (Vector& sum : sums) {
              if (is_read(x)) sum = hn::MulAdd(read(x * step), weight, sum);
              x += slide.stride;
            }
          }
        }
      }
    }
    float* const out = row.to + first * to_step + channel;
    const Vector least = All(filter.bounds.least);
    const Vector most = All(filter.bounds.most);
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) {
      if (!kAtEdge || p < count)
        WriteSome(Clamped(sums[p], least, most), out + p * to_step, left);
    }
  }
}

template <int kTaps, int kStride, bool kGroups = false>
void DepthwiseRow(const WindowRow row, const Slide slide,
                  const DepthwiseFilter filter) {
  const int64_t reach =
      (kPixels - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1;
  for (int64_t first = 0; first < row.count; first += kPixels) {
    const int64_t start = slide.first + first * slide.stride;
    if (start >= 0 && start + reach <= row.width &&
        first + kPixels <= row.count)
      DepthwisePixels<kTaps, kStride, kGroups, false>(row, slide, filter,
                                                      first);
    else
      DepthwisePixels<kTaps, kStride, kGroups, true>(row, slide, filter, first);
  }
}

// Calls pool(the offset of the first tap inside the image, how many are, the
// result's place) for each result.
template <typename Pool>
HWY_INLINE void ForEachWindow(const WindowRow& row, const Slide& slide,
                              Pool pool) {
  for (int64_t i = 0; i < row.count; ++i) {
    int64_t x = slide.first + i * slide.stride;
    int64_t taps = slide.taps;
    for (; x < 0 && taps > 0; x += slide.dilation) --taps;
    while (taps > 0 && x + (taps - 1) * slide.dilation >= row.width) --taps;
    pool(x * row.step, taps, row.to + i * row.to_step);
  }
}

// Two vectors of channels at a time.
template <typename Fold>
HWY_INLINE void FoldWindow(const WindowRow& row, int64_t offset, int64_t taps,
                           int64_t tap_step, float identity, Fold fold,
                           float factor, float* to) {
  for (int64_t next = 0; next < row.channels; next += 2 * kLanes) {
    const int64_t low = std::min(next, row.channels - kLanes);
    const int64_t high = std::min(next + kLanes, row.channels - kLanes);
    Vector lows = All(identity);
    Vector highs = lows;
    for (const float* start : row.rows) {
      for (int64_t k = 0, at = offset; k < taps; ++k, at += tap_step) {
        lows = fold(lows, Read(start + at + low));
        highs = fold(highs, Read(start + at + high));
      }
    }
    Write(lows * All(factor), to + low);
    Write(highs * All(factor), to + high);
  }
}

}  // namespace

void Depthwise(const WindowRow& row, const Slide& slide,
               const DepthwiseFilter& filter) {
  const bool groups = filter.inputs > 1 || filter.outputs > 1;
  auto* run = groups ? DepthwiseRow<0, 0, true> : DepthwiseRow<0, 0>;
#if HWY_MAX_BYTES > 16 || !HWY_ARCH_X86
  const bool one = slide.stride == 1;
  if (groups) {
    if (slide.dilation == 1 && slide.stride <= 2 && slide.taps == 3)
      run = one ? DepthwiseRow<3, 1, true> : DepthwiseRow<3, 2, true>;
  } else if (slide.dilation == 1 && slide.stride <= 2) {
    if (slide.taps == 3) run = one ? DepthwiseRow<3, 1> : DepthwiseRow<3, 2>;
    if (slide.taps == 5) run = one ? DepthwiseRow<5, 1> : DepthwiseRow<5, 2>;
    if (slide.taps == 7 && one) run = DepthwiseRow<7, 1>;
  }
#endif
  run(row, slide, filter);
}

void MaxPool(const WindowRow& row, const Slide& slide) {
  ForEachWindow(
      row, slide, [&](int64_t offset, int64_t taps, float* to) HWY_ATTR {
        FoldWindow(
            row, offset, taps, slide.dilation * row.step, -INFINITY,
            [](Vector a, Vector b) HWY_ATTR { return Greater(a, b); }, 1, to);
      });
}

void AveragePool(const WindowRow& row, const Slide& slide, int64_t divisor) {
  ForEachWindow(row, slide,
                [&](int64_t offset, int64_t taps, float* to) HWY_ATTR {
                  const int64_t count =
                      divisor > 0 ? divisor : taps * std::ssize(row.rows);
                  FoldWindow(
                      row, offset, taps, slide.dilation * row.step, 0,
                      [](Vector a, Vector b) HWY_ATTR { return a + b; },
                      1 / static_cast<float>(count), to);
                });
}

void Resample(const WindowRow& row, const float* shares, const Between* columns,
              int64_t first) {
  for (int64_t i = 0; i < row.count; ++i) {
    const int64_t before = (columns[i].before - first) * row.step;
    const int64_t after = (columns[i].after - first) * row.step;
    const Vector later = All(columns[i].share);
    const Vector earlier = All(1) - later;
    float* const to = row.to + i * row.to_step;
    if (shares == nullptr) {
      const float* const from = row.rows[0] + before;
      Fill(to, row.channels,
           [=](int64_t c) HWY_ATTR { return Read(from + c); });
      continue;
    }
    Fill(to, row.channels, [&](int64_t c) HWY_ATTR {
      Vector sum = All(0);
      for (size_t r = 0; r < row.rows.size(); ++r) {
        const float* const from = row.rows[r] + c;
        sum = hn::MulAdd(hn::MulAdd(Read(from + after), later,
                                    Read(from + before) * earlier),
                         All(shares[r]), sum);
      }
      return sum;
    });
  }
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

void Depthwise(const WindowRow& row, const Slide& slide,
               const DepthwiseFilter& filter) {
  PRIMCACHE_VECTORIZED(Depthwise)(row, slide, filter);
}

void MaxPool(const WindowRow& row, const Slide& slide) {
  PRIMCACHE_VECTORIZED(MaxPool)(row, slide);
}

void AveragePool(const WindowRow& row, const Slide& slide, int64_t divisor) {
  PRIMCACHE_VECTORIZED(AveragePool)(row, slide, divisor);
}

void Resample(const WindowRow& row, const float* shares, const Between* columns,
              int64_t first) {
  PRIMCACHE_VECTORIZED(Resample)(row, shares, columns, first);
}

}  // namespace primcache::kernels
#endif
