// A product of float rows with int8 weights, in integers: quantize each row,
// multiply on oneDNN, and scale the result back.

#ifndef PRIMCACHE_COMPOSE_DYNAMIC_INT8_H_
#define PRIMCACHE_COMPOSE_DYNAMIC_INT8_H_

#include "compose/recipe.h"
#include "plan/verifier.h"

namespace primcache::ops {

// For a canonical op with something to write, an f32 dst and no post-ops.
Recipe DynamicInt8(const Signature& op, const Target& target,
                   const Verifier& verifier);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_DYNAMIC_INT8_H_
