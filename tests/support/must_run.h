// What must run on each instruction set, and so may not be refused.

#ifndef PRIMCACHE_SUPPORT_MUST_RUN_H_
#define PRIMCACHE_SUPPORT_MUST_RUN_H_

#include "gtest/gtest.h"
#include "primcache/signature.h"

namespace primcache::test {

// Whether this CPU, as ONEDNN_MAX_CPU_ISA leaves it, has oneDNN compute in
// `type`.
bool ComputesIn(DataType type);

// Whether an op may fail with `status`: for a limit that docs/ops.md states, or
// for want of a kernel where that page promises none.
testing::AssertionResult MayBeRefused(const absl::Status& status);

}  // namespace primcache::test

#endif  // PRIMCACHE_SUPPORT_MUST_RUN_H_
