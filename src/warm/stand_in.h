// Misses that do not wait: the op runs on a matmul for any number of rows while
// its own primitive compiles in the background. Thread-safe.

#ifndef PRIMCACHE_WARM_STAND_IN_H_
#define PRIMCACHE_WARM_STAND_IN_H_

#include <optional>

#include "absl/status/status.h"
#include "ops/check.h"
#include "runtime/call_state.h"
#include "warm/background_compiler.h"

namespace primcache::runtime {

// For an op that `key` names and that is not cached. Unset if nothing can stand
// in for it; the caller then compiles it.
std::optional<absl::Status> RunOnStandIn(const CallState& state,
                                         BackgroundCompiler& compiler,
                                         const ops::Canonical& op,
                                         store::KeyView key,
                                         const Buffer* buffers);

// Compiles the stand-in for this op, if it can have one and there is room.
void PrepareStandIn(Runtime& runtime, const Signature& signature,
                    const ops::Target& target);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_WARM_STAND_IN_H_
