// Attention a tile at a time, on oneDNN's GEMM. A tile is some queries against
// some keys, so the scratchpad does not grow with the length, and no length
// needs a compile.

#ifndef PRIMCACHE_COMPOSE_ATTENTION_H_
#define PRIMCACHE_COMPOSE_ATTENTION_H_

#include "plan/plan.h"

namespace primcache::ops {

// For a canonical attention with something to write, on its own operands.
HostStep AttentionStep(const Signature& op, const Target& target);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_ATTENTION_H_
