#include "verify/spot_check.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "kernels/types.h"
#include "signature/layout.h"

namespace primcache::verify {
namespace {

using ops::Index;

// Of each.
constexpr int64_t kCornersAndEdges = 16;
// What an element costs besides its reads.
constexpr int64_t kReadsForASpot = 64;

}  // namespace

Index IndexOf(int64_t position, Dims dims) {
  for (int dim = dims.size() - 1; dim >= 0; --dim) {
    const int64_t size = dims[dim];
    dims[dim] = position % size;
    position /= size;
  }
  return dims;
}

std::vector<Spot> SpotsOf(ops::Values& values, Arg output, int64_t reads,
                          size_t least) {
  const Dims& dims = values[output].dims();
  const int64_t count = ElementCount(dims);
  if (count == 0) return {};
  // Steps of this length reach every element once, far from the last few.
  auto step =
      static_cast<int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(step, count) != 1) ++step;

  const int64_t last_read = values.reads() + reads;
  std::vector<Spot> spots;
  const auto add = [&](const Index& index) {
    if (spots.size() >= least &&
        values.reads() + kReadsForASpot * std::ssize(spots) > last_read)
      return false;
    const double value = values.Formula(output, index);
    spots.push_back({index, value, values.terms()});
    return true;
  };
  int64_t position = 0;
  for (int64_t turn = 0; turn < count; ++turn) {
    position = (position + step) % count;
    if (turn < kCornersAndEdges && count > 3 * kCornersAndEdges) {
      // The last element comes first, as every tail ends there.
      Index corner = dims;
      for (int64_t dim = dims.size(), bits = ~turn; dim-- > 0;) {
        const int64_t size = dims[static_cast<int>(dim)];
        corner[static_cast<int>(dim)] = (bits & 1) * (size - 1);
        if (size > 1) bits >>= 1;
      }
      Index edge = IndexOf(count - 1 - position, dims);
      const auto dim =
          static_cast<int>(dims.size() - 1 - turn / 2 % dims.size());
      edge[dim] = turn % 2 * (dims[dim] - 1);
      if (!add(corner) || !add(edge)) break;
    }
    if (!add(IndexOf(position, dims))) break;
  }
  return spots;
}

Allowed::Allowed(const ops::Values& values, const Operand& output,
                 const Spot& spot, double slack, double tolerance) {
  const DataType type = output.desc.type;
  ops::Interval x = {spot.value - slack, spot.value, spot.value + slack};
  if (output.arg == Arg::kDst) x = values.Finish(x, spot.index, tolerance);
  const double size = std::abs(ops::Saturated(type, x.value));
  const double rounding = IsFloat(type)
                              ? 2 * TraitsOf(type).rounding * (size + 1e-4)
                              : 0.5 + 0x1p-22 * size;
  low = ops::Saturated(type, x.low) - rounding;
  high = ops::Saturated(type, x.high) + rounding;
}

}  // namespace primcache::verify
