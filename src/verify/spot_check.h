// Works out some elements of an output by plain loops, and compares a kernel's
// with them.

#ifndef PRIMCACHE_VERIFY_SPOT_CHECK_H_
#define PRIMCACHE_VERIFY_SPOT_CHECK_H_

#include <cstdint>
#include <vector>

#include "ops/values.h"

namespace primcache::verify {

// The element that has this position in row-major order.
ops::Index IndexOf(int64_t position, Dims dims);

struct Spot {
  ops::Index index;
  // By Values::Formula().
  double value;
  ops::Values::Terms terms;
};

// Every element of `output`, if that takes about `reads` reads of the inputs.
// Otherwise as many as that allows, but `least` or more: corners, edges and
// evenly spread elements in turn.
std::vector<Spot> SpotsOf(ops::Values& values, Arg output, int64_t reads,
                          size_t least = 48);

// What a right kernel may store for one element.
struct Allowed {
  // `slack` is the spot's rounding error, and `tolerance` that of each post-op.
  // It reads dst if the op accumulates.
  Allowed(const ops::Values& values, const Operand& output, const Spot& spot,
          double slack, double tolerance);
  bool Admits(double stored) const {
    return std::isnan(low + high) || (stored >= low && stored <= high);
  }

  double low;
  double high;
};

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_SPOT_CHECK_H_
