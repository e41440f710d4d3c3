// What the profiler costs, toggled off and collecting.

#include "bench/tiny_matmul.h"
#include "primcache/profiler.h"

namespace primcache::bench {
namespace {

Figures MeasureProfiler() {
  Context context;
  const Side plain = TinyCall(context);
  const auto profiled = [&](bool collecting) {
    Side side = plain;
    side.body = [&plain, collecting](benchmark::State& state) {
      Must(Profiler::Instance().Start());
      Must(Profiler::Instance().toggleCollectionDynamic(collecting));
      plain.body(state);
      // Dropping an event is cheaper than recording it.
      if (Must(Profiler::Instance().Stop()).dropped_events() > 0)
        Fail(absl::InternalError("events were dropped"));
    };
    return side;
  };
  const std::vector<Timings> times =
      Interleave({plain, profiled(false), profiled(true)}, kTinyRounds);
  return {{"toggled_off_over_call", Ratio(times[1], times[0])},
          {"profiled_over_call", Ratio(times[2], times[0])}};
}

const Registration kProfiler({{"toggled_off_over_call", "profiled_over_call"},
                              MeasureProfiler});

}  // namespace
}  // namespace primcache::bench
