// Compares an op's outputs with the reference's, as CompareOptions describes.

#ifndef PRIMCACHE_INSPECT_COMPARE_H_
#define PRIMCACHE_INSPECT_COMPARE_H_

#include <vector>

#include "inspect/reference_run.h"
#include "primcache/inspect.h"

namespace primcache::inspect {

// One for each output that has a bad element. May throw.
std::vector<Mismatch> Compare(const InspectedOp& op,
                              const ReferenceRun& reference,
                              const CompareOptions& options);

}  // namespace primcache::inspect

#endif  // PRIMCACHE_INSPECT_COMPARE_H_
