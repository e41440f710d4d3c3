// How well the loader hides loading behind computing.

#include <chrono>
#include <cmath>
#include <vector>

#include "bench/harness.h"
#include "primcache/prefetch.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

constexpr int kBatches = 60;
const Dims kImages = {4, 16, 48, 48};

// Stands for decoding: it keeps a core busy, and is then converted to
// channels-last.
class Decoder {
 public:
  ConstTensor Load() {
    for (size_t i = 0; i < pixels_.size(); ++i)
      pixels_[i] = static_cast<uint8_t>(i + state_);
    for (int64_t i = 0; i < effort; ++i) {
      state_ = state_ * 6364136223846793005 + 1;
      benchmark::DoNotOptimize(state_);
    }
    return {pixels_, kImages};
  }

  int64_t effort = 1'000'000;

 private:
  std::vector<uint8_t> pixels_ = std::vector<uint8_t>(size_t{4} * 16 * 48 * 48);
  uint64_t state_ = 1;
};

Figures MeasurePrefetch() {
  Context context({.take_over_onednn_cache = true});
  const TensorDesc staged = {DataType::kF32, kImages, Layout::ChannelsLast()};
  const DeviceTensor image = Must(context.device().Allocate(staged));
  const DeviceTensor features = Must(context.device().Allocate(
      {DataType::kF32, {4, 64, 46, 46}, Layout::ChannelsLast()}));
  const std::vector<float> filter(size_t{64} * 16 * 9, 0.01F);
  const Weights weights({filter, {64, 16, 3, 3}});
  Decoder decoder;
  const auto load = [&] { Must(Reorder(context, decoder.Load(), image)); };
  const auto compute = [&](const ConstTensor& src) {
    Must(Convolution(context, src, weights, features));
  };
  const Side loading = {[&](benchmark::State& state) {
                          for (auto _ : state) load();
                        },
                        kBatches};
  const Side computing = {[&](benchmark::State& state) {
                            for (auto _ : state) compute(image);
                          },
                          kBatches};
  // Makes the two stages about equal.
  for (int step = 0; step < 3; ++step) {
    const std::vector<Timings> times = Interleave({loading, computing}, 3);
    decoder.effort = std::llround(static_cast<double>(decoder.effort) *
                                  Ratio(times[1], times[0]));
  }

  // The loader's start, and its first batch, are timed too.
  const auto prefetched = [&](benchmark::State& state) {
    for (auto _ : state) {
      PrefetchLoader loader(context,
                            [&, left = kBatches]() mutable
                                -> std::optional<std::vector<ConstTensor>> {
                              if (left-- == 0) return std::nullopt;
                              return std::vector{decoder.Load()};
                            },
                            {.formats = {{staged.type, staged.layout}}});
      while (const auto batch = Must(loader.Next())) compute((*batch)[0]);
    }
  };
  const std::vector<Timings> times =
      Interleave({loading, computing, {prefetched}}, 15);
  Timings slower;
  for (size_t i = 0; i < times[0].size(); ++i)
    slower.push_back(kBatches * std::max(times[0][i], times[1][i]));
  return {{"prefetched_over_slower_stage", Ratio(times[2], slower)},
          {"loading_over_computing", Ratio(times[0], times[1])}};
}

const Registration kPrefetch({{"prefetched_over_slower_stage"},
                              MeasurePrefetch});

}  // namespace
}  // namespace primcache::bench
