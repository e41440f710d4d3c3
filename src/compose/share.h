// From a signature to a plan over a small set of primitives that serves every
// size. The plan depends on the signature alone, so equal inputs give equal
// bits. Thread-safe.

#ifndef PRIMCACHE_COMPOSE_SHARE_H_
#define PRIMCACHE_COMPOSE_SHARE_H_

#include <span>

#include "absl/status/statusor.h"
#include "compose/shared_plan.h"
#include "plan/verifier.h"

namespace primcache::ops {

enum class Sharing {
  kToRun,
  // No kernel is put on trial.
  kToDescribe,
  // The plan also names the pieces that other sizes would need.
  kToWarm,
};

// For a canonical op with no layout left open. If it cannot be shared, the
// status is an invalid argument and its message says why. May throw.
absl::StatusOr<SharedPlan> Share(const Signature& op, const Target& target,
                                 Verifier& verifier,
                                 Sharing purpose = Sharing::kToRun);

// Compiles the piece that has this key. May throw.
absl::StatusOr<Plan> CompilePiece(std::span<const uint64_t> key,
                                  const Target& target, Verifier& verifier);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_SHARE_H_
