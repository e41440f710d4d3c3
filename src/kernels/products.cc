#include "kernels/products.h"

#include <algorithm>

// clang-format off
#include "kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/products.cc"
#include "hwy/foreach_target.h"
#include "kernels/vectors-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace primcache::kernels::HWY_NAMESPACE {
namespace {

// AVX-512 has twice the registers.
constexpr int kMostVectors = kLanes == 16 ? 4 : 2;
// A last panel of one vector would wait for its loads, so with AVX2 it is
// multiplied together with the one before.
constexpr int kMostJoined = kLanes == 8 ? 3 : kMostVectors;

// What is fetched moves on by `pace` floats with each input.
struct Ahead {
  const float* at;
  int64_t pace;
};

// The sums stay in registers.
template <int kVectors, int kRows>
HWY_INLINE void MultiplyGroup(const float* const* from, const Scatter& scatter,
                              const Panel& panel, Ahead& ahead,
                              float* const* to) {
  const int64_t first = panel.first;
  const int64_t in_last = panel.count - (kVectors - 1) * kLanes;
  const auto start = [&](const float* values, int v) HWY_ATTR {
    return v + 1 < kVectors ? Read(values + v * kLanes)
                            : ReadSome(values + v * kLanes, in_last);
  };
  const float* in[kRows];
  Vector sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) in[r] = from[r];
  if (panel.resumes) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) sums[r][v] = start(to[r] + first, v);
    }
  } else {
    static constexpr float kZeros[kMostJoined * kLanes] = {};
    const float* const bias = panel.bias != nullptr ? panel.bias : kZeros;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      sums[0][v] = start(bias, v);
      HWY_UNROLL(8)
      for (int r = 1; r < kRows; ++r) sums[r][v] = sums[0][v];
    }
  }
  if (panel.addend != 0) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kVectors * kLanes; i += kLineFloats) {
        __builtin_prefetch(to[r] + first + i);
        __builtin_prefetch(to[r] + first + i + panel.addend);
      }
    }
  }
  const float* weights = panel.weights;
  const int64_t step = scatter.step;
  for (int64_t at : scatter.offsets) {
    const float* const end = weights + scatter.length * panel.width;
    do {
      Vector columns[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        columns[v] =
            Read(weights + (v < kMostVectors ? v * kLanes : panel.beside));
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Vector x = All(in[r][at]);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = hn::MulAdd(x, columns[v], sums[r][v]);
      }
      __builtin_prefetch(ahead.at, 0, 2);
      if (kVectors * kLanes / kLineFloats > 2)
        __builtin_prefetch(ahead.at + kLineFloats, 0, 2);
      ahead.at += ahead.pace;
      at += step;
    } while ((weights += panel.width) != end);
  }
  // Otherwise the compiler gives the bounds two registers that the loop needs.
  asm volatile("" ::: "memory");
  if (panel.addend != 0) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] += start(to[r] + first + panel.addend, v);
    }
  }
  if (panel.bounds.least != -INFINITY || panel.bounds.most != INFINITY) {
    const Vector least = All(panel.bounds.least);
    const Vector most = All(panel.bounds.most);
    HWY_UNROLL(8)
    for (auto& row : sums) {
      HWY_UNROLL(8)
      for (Vector& sum : row) sum = Clamped(sum, least, most);
    }
  }
  const auto store = [&](int64_t last) HWY_ATTR __attribute__((always_inline)) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      float* const out = to[r] + first;
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        WriteSome(sums[r][v], out + v * kLanes,
                  v + 1 < kVectors ? kLanes : last);
    }
  };
  in_last == kLanes ? store(kLanes) : store(in_last);
}

template <int kVectors>
void MultiplyGroups(std::span<const float* const> from, const Scatter& scatter,
                    const Panel& panel, float* const* to) {
  constexpr int64_t kRows = kVectors > kMostVectors    ? 4
                            : kVectors == kMostVectors ? 6
                                                       : 8;
  // Each group of rows fetches its share.
  const auto steps = (std::ssize(from) + kRows - 1) / kRows *
                     std::ssize(scatter.offsets) * scatter.length;
  Ahead ahead = {panel.next.data(),
                 (std::ssize(panel.next) + steps - 1) / steps};
  // The last row stands in for any that the last group lacks.
  const float* last_from[kRows];
  float* last_to[kRows];
  const float* const* in = from.data();
  for (auto left = std::ssize(from); left > 0;
       left -= kRows, in += kRows, to += kRows) {
    if (left < kRows) {
      for (int64_t r = 0; r < kRows; ++r) {
        last_from[r] = in[std::min(r, left - 1)];
        last_to[r] = to[std::min(r, left - 1)];
      }
      in = last_from;
      to = last_to;
      if (left <= 2)
        return MultiplyGroup<kVectors, 2>(in, scatter, panel, ahead, to);
      if (left <= 4 && kRows > 4)
        return MultiplyGroup<kVectors, 4>(in, scatter, panel, ahead, to);
    }
    MultiplyGroup<kVectors, kRows>(in, scatter, panel, ahead, to);
  }
}

// Of four rows and kOutputs outputs from `first` on.
template <int kOutputs>
void DotGroup(std::span<const float* const> from, const Scatter& scatter,
              const Matrix& matrix, int64_t first, float* const* to) {
  constexpr int kRows = 4;
  const int64_t length = scatter.length;
  const int64_t inputs = std::ssize(scatter.offsets) * length;
  // A run's last vector overlaps the one before.
  const auto repeated = hn::FirstN(kFloats, kLanes - length % kLanes);
  const float* in[kRows];
  Vector sums[kRows][kOutputs];
  HWY_UNROLL(4)
  for (size_t r = 0; r < kRows; ++r) {
    in[r] = from[std::min(r, from.size() - 1)];
    HWY_UNROLL(4)
    for (Vector& sum : sums[r]) sum = All(0);
  }
  const float* weights = matrix.panels + first * inputs;
  for (int64_t at : scatter.offsets) {
    const auto add = [&](int64_t i, auto read) HWY_ATTR {
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) {
        const Vector x = read(in[r] + at + i);
        HWY_UNROLL(4)
        for (int o = 0; o < kOutputs; ++o)
          sums[r][o] =
              hn::MulAdd(x, read(weights + o * inputs + i), sums[r][o]);
      }
    };
    for (int64_t i = 0; i + kLanes <= length; i += kLanes)
      add(i, [](const float* values) HWY_ATTR { return ReadOnce(values); });
    if (length % kLanes != 0)
      add(length - kLanes, [&](const float* values) HWY_ATTR {
        return hn::IfThenZeroElse(repeated, Read(values));
      });
    weights += length;
  }
  HWY_UNROLL(4)
  for (int o = 0; o < kOutputs; ++o) {
    const float bias = matrix.bias != nullptr ? matrix.bias[first + o] : 0;
    HWY_UNROLL(4)
    for (size_t r = 0; r < kRows; ++r)
      to[std::min(r, from.size() - 1)][first + o] = hn::GetLane(
          Clamped(hn::SumOfLanes(kFloats, sums[r][o]) + All(bias),
                  All(matrix.bounds.least), All(matrix.bounds.most)));
  }
}

// The size of each of the fewest even parts that are no larger than `most`.
int64_t EvenPart(int64_t total, int64_t most) {
  if (total <= most) return total;
  const int64_t parts = (total + most - 1) / most;
  return (total + parts - 1) / parts;
}

}  // namespace

int64_t PanelWidth(int64_t outputs) {
  // As even as they can be, since a narrow one reads more for each product.
  return EvenPart((outputs + kLanes - 1) / kLanes, kMostVectors) * kLanes;
}

void DotRows(std::span<const float* const> from, const Scatter& scatter,
             const Matrix& matrix, float* const* to) {
  constexpr decltype(&DotGroup<1>) kByOutputs[] = {DotGroup<1>, DotGroup<2>,
                                                   DotGroup<3>};
  for (size_t row = 0; row < from.size(); row += 4) {
    for (int64_t first = 0; first < matrix.outputs; first += 3)
      kByOutputs[std::min<int64_t>(matrix.outputs - first, 3) - 1](
          from.subspan(row), scatter, matrix, first, to + row);
  }
}

void MultiplyPanel(std::span<const float* const> from, const Scatter& scatter,
                   const Panel& panel, float* const* to) {
  static constexpr decltype(&MultiplyGroups<1>) kByVectors[] = {
      MultiplyGroups<1>, MultiplyGroups<2>,
      MultiplyGroups<std::min(3, kMostJoined)>, MultiplyGroups<kMostVectors>};
  kByVectors[(panel.count - 1) / kLanes](from, scatter, panel, to);
}

void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Matrix& matrix, int64_t first, int64_t count,
                  float* const* to) {
  const int64_t width = PanelWidth(matrix.outputs);
  const auto runs = std::ssize(scatter.offsets);
  // A part of a panel and the next one, which is being fetched, leave most of a
  // core's cache to the rows.
  const int64_t most = 3 * CacheFloats() / (16 * kLanes * kMostVectors);
  // Long runs are cut, and short ones are taken several at a time.
  const int64_t length = EvenPart(scatter.length, most);
  const int64_t together =
      length < scatter.length || runs == 1 ? 1 : EvenPart(runs, most / length);
  const int64_t inputs = runs * scatter.length;
  const float* weights = matrix.panels + first * inputs;
  // A small matrix stays in cache, and what takes the time is writing results.
  // So the rows that follow these ones' results are fetched instead.
  const bool small =
      inputs * matrix.outputs <= CacheFloats() / 32 && count == matrix.outputs;
  for (int64_t done = 0, outputs = 0; done < count; done += outputs) {
    outputs =
        count - done <=
                (width == kMostVectors * kLanes ? kMostJoined * kLanes : width)
            ? count - done
            : width;
    for (int64_t run = 0; run < runs; run += together) {
      for (int64_t input = 0; input < scatter.length; input += length) {
        const int64_t offset = scatter.offsets[run] + input * scatter.step;
        const Scatter part = {
            together == 1
                ? std::span(&offset, 1)
                : scatter.offsets.subspan(run, std::min(together, runs - run)),
            std::min(length, scatter.length - input), scatter.step};
        const bool last =
            run + together >= runs && input + length >= scatter.length;
        const size_t size = part.offsets.size() * part.length * width;
        HWY_NAMESPACE::MultiplyPanel(
            from, part,
            {weights, width, done, outputs, run + input > 0,
             small ? std::span<const float>(
                         to[from.size() - 1] + count + done * from.size(),
                         outputs * from.size())
                   : std::span(weights + size, size),
             matrix.bias != nullptr ? matrix.bias + first + done : nullptr,
             last ? matrix.bounds : Bounds(), last ? matrix.addend : 0,
             inputs * width},
            to);
        weights += size;
      }
    }
  }
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

int64_t PanelWidth(int64_t outputs) {
  return PRIMCACHE_VECTORIZED(PanelWidth)(outputs);
}

void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Matrix& matrix, int64_t first, int64_t count,
                  float* const* to) {
  if (!from.empty())
    PRIMCACHE_VECTORIZED(MultiplyRows)(from, scatter, matrix, first, count, to);
}

void DotRows(std::span<const float* const> from, const Scatter& scatter,
             const Matrix& matrix, float* const* to) {
  PRIMCACHE_VECTORIZED(DotRows)(from, scatter, matrix, to);
}

void MultiplyPanel(std::span<const float* const> from, const Scatter& scatter,
                   const Panel& panel, float* const* to) {
  if (!from.empty())
    PRIMCACHE_VECTORIZED(MultiplyPanel)(from, scatter, panel, to);
}

}  // namespace primcache::kernels
#endif
