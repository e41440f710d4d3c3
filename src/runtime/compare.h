// Compares an op's outputs with the reference's, as CompareOptions describes.

#ifndef PRIMCACHE_RUNTIME_COMPARE_H_
#define PRIMCACHE_RUNTIME_COMPARE_H_

#include <vector>

#include "primcache/inspect.h"
#include "runtime/reference_run.h"

namespace primcache::runtime {

// One for each output that has a bad element. May throw.
std::vector<Mismatch> Compare(const InspectedOp& op,
                              const ReferenceRun& reference,
                              const CompareOptions& options);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_COMPARE_H_
