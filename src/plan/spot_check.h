// Chooses the elements of an output that plain loops can afford to work out.

#ifndef PRIMCACHE_PLAN_SPOT_CHECK_H_
#define PRIMCACHE_PLAN_SPOT_CHECK_H_

#include <cstdint>
#include <vector>

#include "ops/values.h"

namespace primcache::ops {

// The element that has this position in row-major order.
Index IndexOf(int64_t position, Dims dims);

struct Spot {
  Index index;
  // By Values::Formula().
  double value;
};

// Every element of `output`, if that takes about `reads` reads of the inputs.
// Otherwise its corners, some of its edges, and as many more as that allows,
// evenly spread.
std::vector<Spot> SpotsOf(Values& values, Arg output, int64_t reads);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_SPOT_CHECK_H_
