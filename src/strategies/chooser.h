// The one chooser, for calls, warm-ups and Describe() alike. It takes the
// strategy that expects to cost least. Thread-safe.
//
// These take a canonical op, with a Team of the target's size in force, and may
// throw.

#ifndef PRIMCACHE_STRATEGIES_CHOOSER_H_
#define PRIMCACHE_STRATEGIES_CHOOSER_H_

#include <cstdint>
#include <span>

#include "strategies/strategy.h"

namespace primcache::strategies {

// If the op cannot be shared, the status is an invalid argument and says why.
absl::StatusOr<Plan> MakePlan(const Request& request);

// The plan of the piece that has this key.
absl::StatusOr<Plan> MakePiece(std::span<const uint64_t> key,
                               const plan::Target& target,
                               verify::Verifier& verifier);

// How many calls on a shared plan lose the time that the op's own plan would
// take to make. It is the greatest number if that plan would be no faster.
// Without a `verifier`, oneDNN is not asked, and its kernel is taken to be
// good.
uint64_t CallsThatPayForACompile(const Plan& shared,
                                 verify::Verifier* verifier);

}  // namespace primcache::strategies

#endif  // PRIMCACHE_STRATEGIES_CHOOSER_H_
