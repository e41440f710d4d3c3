// All that `advise` and `report` say of an activity.

#ifndef PRIMCACHE_CLI_ANALYSIS_ADVICE_H_
#define PRIMCACHE_CLI_ANALYSIS_ADVICE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/analysis/bucketing.h"
#include "cli/analysis/curve.h"
#include "cli/analysis/families.h"
#include "cli/analysis/sharing.h"

namespace primcache::cli {

struct AdviceOptions {
  std::vector<std::string> files;
  // Chosen to suit the file if empty.
  std::vector<size_t> capacities;
  std::vector<size_t> multiples = {8, 16, 32, 64};
};

struct Recommendation {
  // One word, for programs.
  std::string topic;
  std::string text;
  // What to type.
  std::string setting;
  // Over the whole file.
  double seconds_saved = 0;
  double bytes_saved = 0;
};

struct Advice {
  Activity activity;
  std::vector<CurvePoint> curve;
  ModelCheck check;
  // The largest first.
  std::vector<Family> families;
  // The sizes of the input that `bucketing` rounds.
  std::string input;
  std::vector<Bucketing> bucketing;
  Sharing sharing;
  // The largest gain in time first, and then those in memory.
  std::vector<Recommendation> recommendations;
};

absl::StatusOr<Advice> MakeAdvice(const AdviceOptions& options);
// For an activity that has been read, with its look-ups.
absl::StatusOr<Advice> MakeAdvice(Activity read, const AdviceOptions& options);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_ADVICE_H_
