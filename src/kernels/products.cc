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

// What is fetched moves on by `pace` floats with each input.
struct Ahead {
  const float* at;
  int64_t pace;
};

// The sums stay in registers. The last row stands in for any that are missing.
template <int kVectors, int kRows>
HWY_INLINE void MultiplyGroup(std::span<const float* const> from,
                              const Scatter& scatter, const Panel& panel,
                              Ahead& ahead, float* const* to) {
  const auto row = [&](size_t r) { return std::min(r, from.size() - 1); };
  const auto in_last =
      static_cast<size_t>(panel.count - (kVectors - 1) * kLanes);
  const float* in[kRows];
  Vector sums[kRows][kVectors];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) in[r] = from[row(r)];
  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    const Vector bias =
        panel.bias == nullptr
            ? All(0)
            : hn::LoadN(kFloats, panel.bias + panel.first + v * kLanes,
                        v + 1 < kVectors ? kLanes : in_last);
    HWY_UNROLL(8)
    for (auto& own : sums) own[v] = bias;
  }
  const float* weights = panel.weights;
  const int64_t step = scatter.step;
  for (int64_t at : scatter.offsets) {
    const float* const end = weights + scatter.length * panel.width;
    do {
      Vector columns[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v)
        columns[v] = Read(weights + v * kLanes);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Vector x = All(in[r][at]);
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = hn::MulAdd(x, columns[v], sums[r][v]);
      }
      __builtin_prefetch(ahead.at, 0, 2);
      if (kVectors > 2) __builtin_prefetch(ahead.at + 16, 0, 2);
      ahead.at += ahead.pace;
      at += step;
    } while ((weights += panel.width) != end);
  }
  const Vector least = All(panel.bounds.least);
  const Vector most = All(panel.bounds.most);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    float* const out = to[row(r)] + panel.first;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      const Vector result = Clamped(sums[r][v], least, most);
      if (v + 1 < kVectors || in_last == kLanes) {
        Write(result, out + v * kLanes);
      } else {
        hn::StoreN(result, kFloats, out + v * kLanes, in_last);
      }
    }
  }
}

template <int kVectors>
void MultiplyPanel(std::span<const float* const> from, const Scatter& scatter,
                   const Panel& panel, float* const* to) {
  constexpr size_t kRows = kVectors == kMostVectors ? 6 : 8;
  // Each group of rows fetches its share of the next panel.
  const auto groups = static_cast<int64_t>((from.size() + kRows - 1) / kRows);
  Ahead ahead = {panel.weights +
                     std::ssize(scatter.offsets) * scatter.length * panel.width,
                 (panel.width + groups - 1) / groups};
  size_t row = 0;
  for (; row + kRows / 2 < from.size(); row += kRows)
    MultiplyGroup<kVectors, kRows>(from.subspan(row), scatter, panel, ahead,
                                   to + row);
  if (row < from.size())
    MultiplyGroup<kVectors, kRows / 2>(from.subspan(row), scatter, panel, ahead,
                                       to + row);
}

}  // namespace

void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Panel& panel, float* const* to) {
  constexpr decltype(&MultiplyPanel<1>) kByVectors[] = {
      MultiplyPanel<1>, MultiplyPanel<2>,
      MultiplyPanel<std::min(3, kMostVectors)>, MultiplyPanel<kMostVectors>};
  if (!from.empty())
    kByVectors[(panel.count - 1) / kLanes](from, scatter, panel, to);
}

int64_t PanelWidth(int64_t outputs) {
  // As even as they can be, since a narrow one reads more for each product.
  const int64_t vectors = (outputs + kLanes - 1) / kLanes;
  const int64_t panels = (vectors + kMostVectors - 1) / kMostVectors;
  return (vectors + panels - 1) / panels * kLanes;
}

}  // namespace primcache::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace primcache::kernels {

int64_t PanelWidth(int64_t outputs) {
  return PRIMCACHE_VECTORIZED(PanelWidth)(outputs);
}

void MultiplyRows(std::span<const float* const> from, const Scatter& scatter,
                  const Panel& panel, float* const* to) {
  PRIMCACHE_VECTORIZED(MultiplyRows)(from, scatter, panel, to);
}

}  // namespace primcache::kernels
#endif
