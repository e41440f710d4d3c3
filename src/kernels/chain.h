// Element-wise functions, applied in turn to values that stay in the CPU's
// nearest cache. NaNs and infinities come out as PyTorch's do. Thread-safe.

#ifndef PRIMCACHE_KERNELS_CHAIN_H_
#define PRIMCACHE_KERNELS_CHAIN_H_

#include <cmath>
#include <cstdint>
#include <span>

#include "kernels/block.h"
#include "primcache/signature.h"

namespace primcache::kernels {

// An eltwise or a binary algorithm, with two more uses of an operand:
// kAccumulate adds alpha times it, and kRelu takes it for its slope.
struct Link {
  Algorithm algorithm = Algorithm::kNone;
  float alpha = 0;
  float beta = 0;
  // An index among the operands, or -1.
  int operand = -1;
};

// What a ReLU or a clip holds values between, for a loop that does so itself.
struct Bounds {
  float least = -INFINITY;
  float most = INFINITY;
};

// `to` may be the same block as `from` or as an operand.
void ApplyChain(const Block& from, std::span<const Link> links,
                const Block* operands, const Block& to, int64_t rows,
                int64_t columns);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_CHAIN_H_
