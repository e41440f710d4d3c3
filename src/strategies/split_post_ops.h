// Takes post-ops and scales off an op, to run as a step of their own.

#ifndef PRIMCACHE_STRATEGIES_SPLIT_POST_OPS_H_
#define PRIMCACHE_STRATEGIES_SPLIT_POST_OPS_H_

#include "strategies/strategy.h"

namespace primcache::strategies {

// As `kept`, it also takes off a product's bias, and a src_scale that varies by
// row.
inline constexpr int kNotEvenTheBias = -1;

// The op keeps its first `kept` post-ops, and gives its result in `type`.
absl::Status AddSplit(const Request& request, int kept, DataType type,
                      Plan& plan);

// Adds an op that takes `result` to dst: through `steps`, whose operands are
// those of the op at `operands`, and then through the op's post-ops from
// `first` on and dst's quantization.
struct Tail {
  std::vector<PostOpDesc> steps = {};
  std::vector<int> operands = {};
};
absl::Status AddTail(const Request& request, const TensorDesc& result,
                     const Place& place, Tail tail, int first, Plan& plan);

}  // namespace primcache::strategies

#endif  // PRIMCACHE_STRATEGIES_SPLIT_POST_OPS_H_
