#include "plan/spot_check.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "signature/layout.h"

namespace primcache::ops {
namespace {

constexpr int kCorners = 16;
constexpr int kEdges = 16;
constexpr size_t kLeastSpots = 48;
// What an element costs besides its reads.
constexpr int64_t kReadsForASpot = 8;

}  // namespace

Index IndexOf(int64_t position, Dims dims) {
  for (int dim = dims.size() - 1; dim >= 0; --dim) {
    const int64_t size = dims[dim];
    dims[dim] = position % size;
    position /= size;
  }
  return dims;
}

std::vector<Spot> SpotsOf(Values& values, Arg output, int64_t reads) {
  const Dims& dims = values[output].dims();
  const int64_t count = ElementCount(dims);
  if (count == 0) return {};
  // Steps of this length reach every element once, far from the last few.
  auto step =
      static_cast<int64_t>(static_cast<double>(count) / std::numbers::phi);
  while (std::gcd(step, count) != 1) ++step;

  const int64_t last_read = values.reads() + reads;
  std::vector<Spot> spots;
  std::vector<Index> chosen;
  const auto add = [&](const Index& index, bool remember) {
    if (std::ranges::count(chosen, index) > 0) return;
    if (remember) chosen.push_back(index);
    spots.push_back({index, values.Formula(output, index)});
  };
  add(IndexOf(count - 1, dims), true);
  for (int corner = 0; corner < kCorners; ++corner) {
    Index index = dims;
    for (int dim = dims.size() - 1, bits = corner; dim >= 0; --dim) {
      index[dim] = bits % 2 * (dims[dim] - 1);
      if (dims[dim] > 1) bits /= 2;
    }
    add(index, true);
  }
  for (int64_t edge = 0; edge < kEdges; ++edge) {
    Index index = IndexOf((edge + 1) * step % count, dims);
    const auto dim = static_cast<int>(edge / 2 % dims.size());
    index[dim] = edge % 2 * (dims[dim] - 1);
    add(index, true);
  }
  for (int64_t position = 0; std::ssize(spots) < count;
       position = (position + step) % count) {
    if (spots.size() >= kLeastSpots &&
        values.reads() + kReadsForASpot * std::ssize(spots) > last_read)
      break;
    add(IndexOf(position, dims), false);
  }
  return spots;
}

}  // namespace primcache::ops
