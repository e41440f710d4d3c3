// What would happen if a model's input were padded to a multiple of some size.
//
// Later layers see halves and quarters of the input's size, so rounding each
// op's own size would save too much. Instead the first large family is taken to
// show each request's input, and requests whose inputs round alike are taken to
// run the same ops.

#ifndef PRIMCACHE_CLI_ANALYSIS_BUCKETING_H_
#define PRIMCACHE_CLI_ANALYSIS_BUCKETING_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "cli/analysis/families.h"

namespace primcache::cli {

struct Bucketing {
  int64_t multiple = 0;
  size_t signatures = 0;
  size_t bytes = 0;
  // At the capacity given.
  uint64_t onednn_misses = 0;
  double compile_seconds_saved = 0;
  // Taking an op's time to grow in step with the input.
  double padding_seconds = 0;
};

// The family that shows each request's input, or null if nothing varies.
const Family* InputFamily(const std::vector<Family>& families);

// Leaves out a multiple that is too large for every size.
std::vector<Bucketing> EstimateBucketing(const Activity& activity,
                                         const Family& input,
                                         std::span<const size_t> multiples,
                                         size_t capacity);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_BUCKETING_H_
