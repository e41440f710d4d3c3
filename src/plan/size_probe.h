// Measures the resident memory of compiled plans, in a process whose other
// threads go on allocating. oneDNN has no call that reports it, and the
// allocator's own totals are the whole process's. Page faults are a thread's.

#ifndef PRIMCACHE_PLAN_SIZE_PROBE_H_
#define PRIMCACHE_PLAN_SIZE_PROBE_H_

#include <cstddef>
#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "plan/plan.h"

namespace primcache::ops {

// The memory that the calling thread has made resident since it began.
size_t BytesFaultedIn();

// Compiles a plan again. May throw.
using Recompile = std::function<absl::StatusOr<Plan>()>;

// Compiles copies of these plans in turn, and returns the memory that they take
// over their `bytes`. Call it on a new thread, which has a heap to itself in
// most allocators, and with oneDNN's cache off.
absl::StatusOr<double> MeasureOverEstimate(std::span<const Recompile> plans);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_SIZE_PROBE_H_
