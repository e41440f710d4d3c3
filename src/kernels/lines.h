// Sums and maxima of lines of floats, for windows over planes, whose
// vectors hold neighbouring pixels. Thread-safe.

#ifndef PRIMCACHE_KERNELS_LINES_H_
#define PRIMCACHE_KERNELS_LINES_H_

#include <cstdint>
#include <span>

#include "kernels/width.h"

namespace primcache::kernels {

// Each function combines the lines that start where `starts` says, from `from`.
// It writes `count` floats, and reads up to this many more of each line.
inline constexpr int64_t kLineSlack = kMostLanes;

using Starts = std::span<const int64_t>;

// For each of `outputs`, with its own weight for each line. The weights are by
// [output, line], and the outputs' results are `step` apart.
inline constexpr int64_t kMostWeighed = 4;
void WeighLines(const float* from, Starts starts, const float* weights,
                int64_t outputs, int64_t count, float* to, int64_t step);
// Their sum, times `factor`.
void AddLines(const float* from, Starts starts, float factor, int64_t count,
              float* to);
void GreatestOfLines(const float* from, Starts starts, int64_t count,
                     float* to);

}  // namespace primcache::kernels

#endif  // PRIMCACHE_KERNELS_LINES_H_
