// Compiling a plan for the store, also ahead of any call. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_AHEAD_H_
#define PRIMCACHE_RUNTIME_AHEAD_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "plan/plan.h"
#include "runtime/runtime.h"
#include "signature/key.h"

namespace primcache::runtime {

using CompileStep = absl::FunctionRef<absl::StatusOr<ops::Plan>()>;

// Runs `compile`, guarded and traced, and makes a value for the store of its
// plan.
absl::StatusOr<store::Made> MakePlan(Runtime& runtime, CompileStep compile);

// As Store::Prepare(), with `compile` seeing `threads` threads.
absl::StatusOr<store::Prepared> PreparePlan(Runtime& runtime, const Key& key,
                                            int threads, store::Purpose purpose,
                                            CompileStep compile);

// The same, for a canonical signature that has no layout left open. Stops with
// an error once the process is exiting.
absl::StatusOr<store::Prepared> CompileAhead(Runtime& runtime,
                                             const Signature& signature,
                                             const ops::Target& target,
                                             store::Purpose purpose);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_AHEAD_H_
