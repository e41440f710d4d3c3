// Runs an op whose rows are independent in blocks of a few fixed sizes. A block
// that is short, or whose rows are not dense, goes through a padded tile in the
// scratchpad, so nothing past a caller's buffer is ever touched.

#ifndef PRIMCACHE_COMPOSE_ROW_BLOCKS_H_
#define PRIMCACHE_COMPOSE_ROW_BLOCKS_H_

#include "absl/status/status.h"
#include "compose/shared_plan.h"

namespace primcache::ops {

// Adds the steps for `part`, which is canonical, or says why it cannot be done
// so. With `whole_set`, the plan also names the pieces that other sizes would
// need.
absl::Status AddRowBlocks(const Part& part, const Target& target,
                          bool whole_set, SharedPlan& plan);

// The same over the images of a convolution or a pooling, which are never
// padded.
absl::Status AddImageBlocks(const Part& part, const Target& target,
                            bool whole_set, SharedPlan& plan);

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_ROW_BLOCKS_H_
