// What a miss costs.

#include <vector>

#include "bench/by_hand.h"
#include "bench/tiny_matmul.h"

namespace primcache::bench {
namespace {

// Our side also runs the op, and the bare side does not.
Figures MeasureMiss() {
  constexpr int kMisses = 8;
  constexpr SessionId kSession = 7;
  const OneDnnCapacity off(0);
  Context context;
  AddOtherEntries(context, 256);
  TinyBuffers& b = TinyBuffers::OfThisThread();
  // Each side frees its last primitive with the clock stopped.
  const auto ours = [&](benchmark::State& state) {
    const SessionScope scope(kSession);
    for (auto _ : state) {
      Must(Matmul(context, {b.src(), {b.m, b.k}}, {b.weights, {b.k, b.n}},
                  {b.dst(), {b.m, b.n}}));
      state.PauseTiming();
      context.DropSession(kSession);
      state.ResumeTiming();
    }
  };
  const auto bare = [&](benchmark::State& state) {
    for (auto _ : state) {
      dnnl::matmul primitive(DescribeMatmul(b.m, b.k, b.n));
      state.PauseTiming();
      primitive = {};
      state.ResumeTiming();
    }
  };
  const std::vector<Timings> times =
      Interleave({{ours, kMisses}, {bare, kMisses}}, kTinyRounds);
  return {{"miss_over_create", Ratio(times[0], times[1])},
          {"create_us", 1e6 * Median(times[1])}};
}

const Registration kMiss({{"miss_over_create"}, MeasureMiss});

}  // namespace
}  // namespace primcache::bench
