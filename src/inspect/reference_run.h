// An op worked out again for comparison, on the CPU and on copies of its
// tensors. That is done by a oneDNN kernel that shares no code with the op's.
// Where there is none, or it would be far too slow, plain loops work out as
// many elements as they can afford.

#ifndef PRIMCACHE_INSPECT_REFERENCE_RUN_H_
#define PRIMCACHE_INSPECT_REFERENCE_RUN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/inspected_op.h"
#include "verify/spot_check.h"

namespace primcache::inspect {

struct ReferenceRun {
  std::string implementation;
  // One for each of the op's.
  std::vector<dnnl::memory> tensors;
  // The same, if plain loops took the place of a kernel.
  std::vector<std::vector<verify::Spot>> spots = {};
};

// Call before the op runs, so that what it overwrites is still there. May
// throw.
absl::StatusOr<ReferenceRun> RunReference(const InspectedOp& op);

}  // namespace primcache::inspect

#endif  // PRIMCACHE_INSPECT_REFERENCE_RUN_H_
