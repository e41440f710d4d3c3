// How far a workload makes the process grow, as the operating system measures
// it.

#ifndef PRIMCACHE_BENCH_GROWTH_H_
#define PRIMCACHE_BENCH_GROWTH_H_

#include <cstddef>
#include <functional>

#include "primcache/context.h"

namespace primcache::bench {

inline constexpr size_t kSmallBudget = size_t{32} << 20;

// Has `run` go through that many `sizes` in a new context, beside a thread of
// the host's that allocates. Call it in a process of its own.
double PeakGrowthOverBudget(const Options& options, int sizes,
                            const std::function<void(Context&, int)>& run);

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_GROWTH_H_
