// Runs a plan once on made-up values, and checks its results by plain loops. It
// uses buffers and a stream of its own, and the profiler does not see it.

#ifndef PRIMCACHE_VERIFY_TRIAL_H_
#define PRIMCACHE_VERIFY_TRIAL_H_

#include "absl/status/statusor.h"
#include "plan/plan.h"

namespace primcache::verify {

// Whether the results were right, and nothing was written outside them. A Team
// of the plan's size must be in force. May throw.
absl::StatusOr<bool> PassesTrial(const plan::Plan& plan);

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_TRIAL_H_
