// Compiling an op that no call is waiting for. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_AHEAD_H_
#define PRIMCACHE_RUNTIME_AHEAD_H_

#include "absl/status/statusor.h"
#include "ops/plan.h"
#include "runtime/runtime.h"

namespace primcache::runtime {

// For a canonical signature that has no layout left open.
absl::StatusOr<store::Made> CompilePlan(const Signature& signature,
                                        const ops::Target& target,
                                        const Settings& settings);

// As Store::Prepare(). Stops with an error once the process is exiting.
absl::StatusOr<store::Prepared> CompileAhead(Runtime& runtime,
                                             const Signature& signature,
                                             const ops::Target& target,
                                             store::Purpose purpose);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_AHEAD_H_
