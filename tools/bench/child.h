// Measurements that need a process of their own, so that one's heap does not
// shape the next.

#ifndef PRIMCACHE_BENCH_CHILD_H_
#define PRIMCACHE_BENCH_CHILD_H_

#include <functional>

#include "bench/harness.h"

namespace primcache::bench {

// What `measure` returns in a forked child.
Figures FiguresInChild(const std::function<Figures()>& measure);
double InChild(const std::function<double()>& measure);

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_CHILD_H_
