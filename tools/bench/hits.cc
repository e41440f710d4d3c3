// What a cached call costs.

#include <algorithm>

#include "bench/by_hand.h"
#include "bench/tiny_matmul.h"

namespace primcache::bench {
namespace {

// Create and execute, with the primitive found in oneDNN's own cache.
void ThroughOneDnnCache(benchmark::State& state) {
  TinyBuffers& b = TinyBuffers::OfThisThread();
  dnnl::stream stream(CpuEngine());
  const auto call = [&] {
    b.Next();
    const dnnl::memory::desc src = Plain({b.m, b.k});
    const dnnl::memory::desc weights = Plain({b.k, b.n});
    const dnnl::memory::desc dst = Plain({b.m, b.n});
    dnnl::matmul(dnnl::matmul::primitive_desc(CpuEngine(), src, weights, dst))
        .execute(stream,
                 {{DNNL_ARG_SRC, {src, CpuEngine(), b.srcs[b.turn].data()}},
                  {DNNL_ARG_WEIGHTS, {weights, CpuEngine(), b.weights.data()}},
                  {DNNL_ARG_DST, {dst, CpuEngine(), b.dst().data()}}});
  };
  call();
  for (auto _ : state) call();
}

Figures MeasureCall() {
  const OneDnnCapacity usual(1024);
  Context context;
  const std::vector<Timings> times =
      Interleave({TinyCall(context),
                  TinyHeld(),
                  {ThroughOneDnnCache, kTinyCalls / 4},
                  TinyCall(context, kDefaultSession, 1, Tiny::kRegistered),
                  TinyHeld(1, Tiny::kRegistered),
                  TinyCall(context, kDefaultSession, 1, Tiny::kRandomRows),
                  TinyHeld(1, Tiny::kRandomRows)},
                 kTinyRounds);
  const double plain = Ratio(times[0], times[1]);
  const double registered = Ratio(times[3], times[4]);
  const double random = Ratio(times[5], times[6]);
  return {{"call_over_held", std::max({plain, registered, random})},
          {"call_over_held_plain", plain},
          {"call_over_held_registered", registered},
          {"call_over_held_random_rows", random},
          {"builtin_over_call", Ratio(times[2], times[0])},
          {"call_ns", 1e9 * Median(times[0])},
          {"held_ns", 1e9 * Median(times[1])},
          {"builtin_ns", 1e9 * Median(times[2])}};
}

Figures MeasureThreads() {
  constexpr SessionId kNamed = 7;
  Context context;
  const std::vector<Timings> times =
      Interleave({TinyCall(context, kDefaultSession, 2), TinyCall(context),
                  TinyCall(context, kNamed, 2), TinyCall(context, kNamed),
                  TinyHeld(2), TinyHeld()},
                 kTinyRounds);
  return {{"two_threads_over_one",
           std::max(Ratio(times[0], times[1]), Ratio(times[2], times[3]))},
          // What the machine itself does to two threads.
          {"held_two_threads_over_one", Ratio(times[4], times[5])}};
}

const Registration kCall({{"call_over_held", "builtin_over_call"},
                          MeasureCall});
const Registration kThreads({{"two_threads_over_one"}, MeasureThreads});

}  // namespace
}  // namespace primcache::bench
