// What images of changing size cost with no option set, on two networks.

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/child.h"
#include "bench/harness.h"
#include "cli/demo/network.h"
#include "cli/resident.h"

namespace primcache::bench {
namespace {

using cli::Network;

constexpr size_t kSizes = 200;

// Each side has a network of its own, so that none finds another's weights in
// the CPU's caches. They take turns image by image, and each goes first in its
// turn.
Figures Times(Network (*make)(), int threads) {
  UseThreads(threads);
  enum { kOurs, kSteady, kHeld, kSides };
  Context fresh;
  Context steady({.capacity = kUnlimited,
                  .budget_bytes = kUnlimited,
                  .shapes = Shapes::kExact});
  Network networks[] = {make(), make(), make()};
  const std::unique_ptr<cli::Runner> runners[] = {
      cli::OnPrimcache(fresh), cli::OnPrimcache(steady),
      cli::OnOneDnn(/*holds=*/true)};
  const std::vector<cli::ImageSize> sizes = cli::RandomSizes(kSizes);
  for (const cli::ImageSize& size : sizes) {
    for (int side : {kSteady, kHeld})
      Must(networks[side].Run(*runners[side], size));
  }
  steady.AwaitBackgroundWork();
  size_t turn = 0;
  const auto run_all = [&](cli::ImageSize size, Timings* times) {
    for (size_t i = 0; i < kSides; ++i) {
      const size_t side = (turn + i) % kSides;
      times[side].push_back(Must(networks[side].Run(*runners[side], size)));
    }
    ++turn;
    for (int side : {kOurs, kSteady}) {
      if (!(networks[side].DifferenceFrom(networks[kHeld]) < 1e-4))
        Fail(absl::DataLossError("the results differ"));
    }
  };
  Timings cold[kSides];
  for (const cli::ImageSize& size : sizes) run_all(size, cold);
  const auto total = [&](int side) {
    return std::accumulate(cold[side].begin(), cold[side].end(), 0.0);
  };
  Figures figures = {
      {"cold_over_steady", total(kOurs) / total(kSteady)},
      // The first image also packs the weights.
      {"later_over_steady",
       (total(kOurs) - cold[kOurs][0]) / (total(kSteady) - cold[kSteady][0])},
      {"cold_over_held", total(kOurs) / total(kHeld)},
      {"steady_over_held", total(kSteady) / total(kHeld)},
      {"compiles", static_cast<double>(fresh.GetStats().total.compiles)}};
  // The worst of three sizes, each after 60 calls.
  for (const cli::ImageSize size :
       {cli::ImageSize{224, 224}, {97, 131}, {300, 181}}) {
    Timings early[kSides];
    Timings times[kSides];
    for (int round = 0; round < 90; ++round)
      run_all(size, round < 60 ? early : times);
    for (const auto& [name, side] : {std::pair("repeated_over_steady", kSteady),
                                     std::pair("repeated_over_held", kHeld)})
      figures[name] = std::max(figures[name], Ratio(times[kOurs], times[side]));
  }
  return figures;
}

double GrowthInMebibytes(Network (*make)(), int threads) {
  UseThreads(threads);
  Network network = make();
  Context context;
  const std::unique_ptr<cli::Runner> runner = cli::OnPrimcache(context);
  double before = 0;
  double most = 0;
  for (const cli::ImageSize& size : cli::RandomSizes(kSizes)) {
    Must(network.Run(*runner, size));
    if (before == 0) {
      cli::ReturnFreeMemory();
      before = cli::ResidentBytes();
    }
    most = std::max(most, cli::ResidentBytes());
  }
  return (most - before) / (1 << 20);
}

// Each figure for one thread and for two, and the worse of them.
Figures Measure(std::string_view network, Network (*make)()) {
  Figures figures;
  for (int threads : {1, 2}) {
    Figures some = FiguresInChild([&] { return Times(make, threads); });
    some["growth_mib"] =
        InChild([&] { return GrowthInMebibytes(make, threads); });
    for (const auto& [name, value] : some) {
      figures[absl::StrCat(network, "_", name,
                           threads == 1 ? "_1_thread" : "_2_threads")] = value;
      double& worst = figures[absl::StrCat(network, "_", name)];
      worst = std::max(worst, value);
    }
  }
  return figures;
}

const Registration kDense({{"dense_cold_over_steady",
                            "dense_repeated_over_steady", "dense_compiles",
                            "dense_growth_mib"},
                           [] { return Measure("dense", Network::Dense); }});
const Registration kLight({{"light_cold_over_steady",
                            "light_repeated_over_steady", "light_compiles",
                            "light_growth_mib"},
                           [] { return Measure("light", Network::Light); }});

}  // namespace
}  // namespace primcache::bench
