// Measurements that need a process of their own, so that one's heap does not
// shape the next.

#ifndef PRIMCACHE_BENCH_CHILD_H_
#define PRIMCACHE_BENCH_CHILD_H_

#include <functional>

namespace primcache::bench {

// What `measure` returns in a forked child.
double InChild(const std::function<double()>& measure);

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_CHILD_H_
