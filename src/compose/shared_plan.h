// How an op runs on primitives that other sizes share. It names those pieces by
// their keys and holds none, so making one compiles nothing. Plain data.

#ifndef PRIMCACHE_COMPOSE_SHARED_PLAN_H_
#define PRIMCACHE_COMPOSE_SHARED_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compose/recipe.h"
#include "plan/plan.h"

namespace primcache::ops {

// A copy of rows by the calling thread, between a tensor and a dense tile. It
// goes from the first operand to the second.
struct RowCopy {
  absl::Status operator()(const HostCall& call) const;

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t element_bytes = 0;
  // In bytes, for a row and for a column.
  int64_t from_steps[2] = {};
  int64_t to_steps[2] = {};
  // If it fills a tile: the size of that, and the bits of what pads each row.
  // Rows that pad it are zeros.
  int64_t tile_rows = 0;
  int64_t tile_columns = 0;
  uint32_t padding = 0;
};

struct SharedPlan {
  struct Piece {
    // Its signature is read back out of this.
    std::vector<uint64_t> key;
    uint64_t hash = 0;
  };
  struct Step {
    // An index among the pieces, or -1 for `host`.
    int piece = -1;
    absl::InlinedVector<Place, 3> places = {};
    HostCode host = {};
    // For a matmul of any sizes: its arguments.
    std::vector<std::pair<int, dnnl::memory::desc>> arguments = {};
  };
  // Steps that run in turn, for each position in these nested loops.
  struct Loop {
    absl::InlinedVector<int64_t, 2> counts;
    std::vector<Step> steps;
  };

  // Returns its index.
  int Add(const Key& key);
  size_t bytes() const;

  std::vector<Piece> pieces;
  std::vector<Loop> loops;
  size_t scratchpad_bytes = 0;
  // The share of its time that the op's own primitive is expected to save.
  double loss = 0;
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_SHARED_PLAN_H_
