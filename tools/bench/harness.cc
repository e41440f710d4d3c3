#include "bench/harness.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include "oneapi/dnnl/dnnl_config.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
#include <omp.h>
#endif

namespace primcache::bench {
namespace {

std::vector<Suite>& MutableSuites() {
  static std::vector<Suite> suites;
  return suites;
}

class Collector : public benchmark::BenchmarkReporter {
 public:
  explicit Collector(size_t sides) : timings_(sides) {}

  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      // Both the time and the iterations are summed over the threads.
      timings_[std::stoul(run.run_name.function_name)].push_back(
          run.real_accumulated_time / static_cast<double>(run.iterations));
    }
  }
  const std::vector<Timings>& timings() const { return timings_; }

 private:
  std::vector<Timings> timings_;
};

}  // namespace

Registration::Registration(Suite suite) {
  MutableSuites().push_back(std::move(suite));
}

const std::vector<Suite>& Suites() { return MutableSuites(); }

std::vector<Timings> Interleave(const std::vector<Side>& sides, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < sides.size(); ++turn) {
      // Each side goes first in its turn.
      const size_t index = (turn + round) % sides.size();
      benchmark::RegisterBenchmark(std::to_string(index), sides[index].body)
          ->Iterations(sides[index].iterations)
          ->Threads(sides[index].threads)
          ->UseRealTime();
    }
  }
  Collector collector(sides.size());
  benchmark::RunSpecifiedBenchmarks(&collector, "all");
  benchmark::ClearRegisteredBenchmarks();
  return collector.timings();
}

void UseThreads([[maybe_unused]] int threads) {
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
  omp_set_num_threads(threads);
#endif
}

double Median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

double Ratio(const Timings& numerator, const Timings& denominator) {
  std::vector<double> ratios(numerator.size());
  std::ranges::transform(numerator, denominator, ratios.begin(),
                         std::divides());
  return Median(ratios);
}

void Fail(const absl::Status& status) {
  std::cerr << "primcache-bench: " << status.message() << '\n';
  std::_Exit(1);
}

}  // namespace primcache::bench
