// Cheaper kernels for a linear layer. As a convolution of width 1 it runs as
// fast as a matmul, and compiles in a third of the time to a ninth of the size.
// An inner product only wraps a matmul, at twice the size.

#ifndef PRIMCACHE_COMPOSE_LINEAR_H_
#define PRIMCACHE_COMPOSE_LINEAR_H_

#include <optional>

#include "compose/recipe.h"
#include "plan/verifier.h"

namespace primcache::ops {

// The weights of a canonical product as [inputs, outputs]. They are one matrix,
// without blocks.
TensorDesc WeightsAsMatrix(const Signature& op);

// A canonical f32 matmul or inner product with one matrix of weights and plain
// rows, as a matmul of two dims on the same buffers.
std::optional<Signature> AsMatrixProduct(const Signature& op);

// One part that does all of a canonical `op`, if there is a cheaper one than
// `op`.
std::optional<Recipe> CheaperLinear(const Signature& op, const Target& target,
                                    const Verifier& verifier);

// One part that does a u8 by s8 `matmul` of two matrices, if there is a cheaper
// one. On AVX2 without VNNI, oneDNN's matmul packs the weights on every call,
// and takes twice a convolution's time for a few rows.
std::optional<Recipe> CheaperInt8Product(const Signature& matmul,
                                         const Target& target,
                                         const Verifier& verifier);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_LINEAR_H_
