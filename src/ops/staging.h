// Which operands a kernel gets as copies in another layout.
//
// The rules here hold for every kind of op, and each family adds its own. The
// tests named "KnownTrap" hold examples.

#ifndef PRIMCACHE_OPS_STAGING_H_
#define PRIMCACHE_OPS_STAGING_H_

#include <optional>

#include "primcache/signature.h"

namespace primcache::ops {

// In the order in which they are tried.
enum class Staging {
  kNone,     // Only what cannot be trusted as it is.
  kWeights,  // And the weights, to the layout that the kernel likes best.
  kAll,      // And src and dst likewise.
  kPlain,    // Everything, to the plain layout.
};

// What `operand`, which is an element of the canonical `op`, is copied to, if
// it is. Only dim 0 can differ in size. The faults that are known in finding a
// post-op's operand are those of CPU kernels, so only a CPU pays for them.
std::optional<TensorDesc> Staged(const Signature& op, const Operand& operand,
                                 Staging staging, bool on_cpu);

// A view of the 1xCx1... tensor `row` that has it `rows` times over.
TensorDesc RepeatedRows(const TensorDesc& row, int64_t rows);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_STAGING_H_
