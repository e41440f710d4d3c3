// Which operands a kernel gets as copies in another layout.
//
// oneDNN accepts some layouts and then computes garbage from them. The rules
// here stage every such case that the tests' random search has found; the tests
// named "KnownTrap" hold an example of each.

#ifndef PRIMCACHE_PLAN_STAGING_H_
#define PRIMCACHE_PLAN_STAGING_H_

#include <optional>

#include "primcache/signature.h"

namespace primcache::ops {

// For tests of the trials: whether the rules here and in distrust.h are
// ignored.
extern bool known_traps_are_ignored;

// In the order in which they are tried.
enum class Staging {
  kNone,     // Only what cannot be trusted as it is.
  kWeights,  // And the weights, to the layout that the kernel likes best.
  kAll,      // And src and dst likewise.
  kPlain,    // Everything, to the plain layout.
};

// What `operand`, which is an element of the canonical `op`, is copied to, if
// it is. Only dim 0 can differ in size.
std::optional<TensorDesc> Staged(const Signature& op, const Operand& operand,
                                 Staging staging);

// Whether the kernel repeats `operand` across dst.
bool IsBroadcast(const Signature& op, const Operand& operand);

// A view of the 1xCx1... tensor `row` that has it `rows` times over.
TensorDesc RepeatedRows(const TensorDesc& row, int64_t rows);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_STAGING_H_
