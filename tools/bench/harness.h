// Ratios of timings, from rounds that take turns so that a change in the
// machine's speed reaches both sides alike.

#ifndef PRIMCACHE_BENCH_HARNESS_H_
#define PRIMCACHE_BENCH_HARNESS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "benchmark/benchmark.h"

namespace primcache::bench {

// Figures by name. A name that ends in a unit is not a ratio.
using Figures = std::map<std::string, double>;

// Measures the figures in `ratios`, and others that help to read them.
struct Suite {
  std::vector<std::string> ratios;
  Figures (*measure)();
};

// Define one at namespace scope to add a suite to the program.
struct Registration {
  explicit Registration(Suite suite);
};
const std::vector<Suite>& Suites();

// One side of a comparison. `body` is a Google Benchmark function.
struct Side {
  std::function<void(benchmark::State&)> body;
  int64_t iterations = 1;
  int threads = 1;
};

// Seconds for an iteration on one thread, in each round.
using Timings = std::vector<double>;

// Runs every side once in each round, and returns their timings in order.
std::vector<Timings> Interleave(const std::vector<Side>& sides, int rounds);

// For the ops that this thread calls. It has no effect unless oneDNN is on
// OpenMP.
void UseThreads(int threads);

double Median(std::vector<double> values);
// The median over the rounds of each round's own ratio.
double Ratio(const Timings& numerator, const Timings& denominator);

// Ends the program on an error: a failed call must not be timed as a fast one.
[[noreturn]] void Fail(const absl::Status& status);
inline void Must(const absl::Status& status) {
  if (!status.ok()) [[unlikely]] {
    Fail(status);
  }
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_HARNESS_H_
