// From a signature to a plan of its own. That is usually one primitive. It is
// another op's where that is cheaper, and several where oneDNN has only a slow
// kernel for the whole. Thread-safe.

#ifndef PRIMCACHE_COMPOSE_PLANNER_H_
#define PRIMCACHE_COMPOSE_PLANNER_H_

#include "absl/status/statusor.h"
#include "plan/verifier.h"

namespace primcache::ops {

// Both take a canonical op, with a Team of the target's size in force, and may
// throw.

absl::StatusOr<Plan> CompileExact(const Signature& op, const Target& target,
                                  Verifier& verifier);

// The kernels that CompileExact() would take, in order, as far as is known
// without a trial.
absl::StatusOr<std::vector<Choice>> ChooseExact(const Signature& op,
                                                const Target& target,
                                                const Verifier& verifier);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_PLANNER_H_
