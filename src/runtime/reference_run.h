// An op run again for comparison: uncached, on the CPU, on copies of its
// tensors, and by another of oneDNN's kernels where there is one.

#ifndef PRIMCACHE_RUNTIME_REFERENCE_RUN_H_
#define PRIMCACHE_RUNTIME_REFERENCE_RUN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/inspected_op.h"

namespace primcache::runtime {

struct ReferenceRun {
  std::string implementation;
  // One for each of the op's.
  std::vector<dnnl::memory> tensors;
};

// Call before the op runs, so that what it overwrites is still there. May
// throw.
absl::StatusOr<ReferenceRun> RunReference(const InspectedOp& op);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_REFERENCE_RUN_H_
