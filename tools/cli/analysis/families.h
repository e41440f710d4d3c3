// Signatures that differ only in a size that varies.

#ifndef PRIMCACHE_CLI_ANALYSIS_FAMILIES_H_
#define PRIMCACHE_CLI_ANALYSIS_FAMILIES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/analysis/activity.h"

namespace primcache::cli {

struct VaryingSize {
  // As the problem names it, such as "iw", or "dim 3".
  std::string name;
  int64_t least = 0;
  int64_t most = 0;
  // Of each member.
  std::vector<int64_t> values;
};

struct Family {
  // The kind and the problem, with a star for each size that varies.
  std::string pattern;
  // Indexes of ops, in order of first appearance.
  std::vector<uint32_t> members;
  // Those of an output are left out, as they follow from the input's.
  std::vector<VaryingSize> sizes;
  size_t bytes = 0;
  Totals totals;
};

// In order of first appearance. Every op that was looked up is in one.
std::vector<Family> FindFamilies(const Activity& activity);

// "iw from 50 to 647", for each.
std::string SizesText(const Family& family);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_FAMILIES_H_
