// How one op is made of smaller ones: a list of parts, each on some of the
// caller's buffers or of the scratchpad. Plain data.

#ifndef PRIMCACHE_COMPOSE_RECIPE_H_
#define PRIMCACHE_COMPOSE_RECIPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "plan/plan.h"

namespace primcache::ops {

// Where one of a part's tensors starts.
struct Place {
  static constexpr int kScratchpad = -1;

  // An index among the whole op's operands.
  int operand = kScratchpad;
  // In bytes.
  size_t offset = 0;
  // How far it moves for each step of each of the loops around the part.
  absl::InlinedVector<int64_t, 2> steps = {};
};

// An op on the places of its operands.
struct Part {
  Signature op;
  std::vector<Place> places;
  // If it is set, it runs in place of the op.
  std::optional<HostStep> host = {};
};

struct Recipe {
  // Room in the scratchpad for a tensor that passes between parts.
  Place Reserve(size_t bytes) {
    Place place = {.offset = scratchpad_bytes};
    scratchpad_bytes += (bytes + 63) / 64 * 64;
    return place;
  }

  std::vector<Part> parts = {};
  size_t scratchpad_bytes = 0;
  // If the op's registered weights are packed for all parts alike: their views
  // before and after.
  std::optional<std::pair<TensorDesc, TensorDesc>> packed = {};
};

// Each of the operands of `op` in its own place.
inline std::vector<Place> OwnPlaces(const Signature& op) {
  std::vector<Place> places(op.operands.size());
  for (int i = 0; i < std::ssize(places); ++i) places[i].operand = i;
  return places;
}

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_RECIPE_H_
