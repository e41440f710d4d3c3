// Takes post-ops and scales off an op, to run as ops of their own.

#ifndef PRIMCACHE_COMPOSE_SPLIT_H_
#define PRIMCACHE_COMPOSE_SPLIT_H_

#include <optional>

#include "compose/recipe.h"

namespace primcache::ops {

// As `kept`, it also takes off a product's bias, and a src_scale that varies by
// row.
inline constexpr int kNotEvenTheBias = -1;

// For a canonical op. The first part keeps the first `kept` post-ops and gives
// its result in `type`, and the others do the rest in order. Nothing if there
// is nothing to take off.
std::optional<Recipe> Split(const Signature& op, int kept,
                            DataType type = DataType::kF32);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_SPLIT_H_
