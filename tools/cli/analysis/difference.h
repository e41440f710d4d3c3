// What changed between two runs of one model, and what each change cost.

#ifndef PRIMCACHE_CLI_ANALYSIS_DIFFERENCE_H_
#define PRIMCACHE_CLI_ANALYSIS_DIFFERENCE_H_

#include <set>
#include <string>
#include <vector>

#include "cli/analysis/activity.h"

namespace primcache::cli {

// One op in one of the runs. Its calls may have had several kernels or layouts.
struct OpSide {
  Totals totals;
  std::set<std::string> kernels;
  std::set<std::string> layouts;
  std::set<std::string> types;
};

// Ops match if they do the same work on the same sizes, however each version of
// oneDNN spells that.
struct MatchedOp {
  std::string kind;
  std::string name;
  OpSide before;
  OpSide after;
  // Such as "kernel jit:avx2 to jit:sse41".
  std::vector<std::string> changes;
  // Negative for a gain.
  double seconds_lost = 0;
};

struct Change {
  // One word, for programs.
  std::string topic;
  std::string text;
  double seconds_lost = 0;
};

struct Difference {
  // How many times as many requests the second run served. The first one's
  // times of execution are multiplied by it.
  double scale = 1;
  double seconds_lost = 0;
  // Both lists have the largest loss first. The changes add up to the whole.
  std::vector<Change> changes;
  std::vector<MatchedOp> ops;
  // What differs in the headers, and what could not be compared.
  std::vector<std::string> remarks;
};

Difference Compare(const Activity& before, const Activity& after);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_DIFFERENCE_H_
