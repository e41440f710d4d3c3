#include "cli/analysis/advice.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/analysis/recommendations.h"
#include "primcache/status_macros.h"

namespace primcache::cli {

absl::StatusOr<Advice> MakeAdvice(const AdviceOptions& options) {
  Activity activity;
  ASSIGN_OR_RETURN(activity, ReadActivity(options.files, Keep::kLookUps));
  return MakeAdvice(std::move(activity), options);
}

absl::StatusOr<Advice> MakeAdvice(Activity read, const AdviceOptions& options) {
  Advice advice;
  const Activity& activity = advice.activity = std::move(read);
  if (activity.source == FileSort::kSnapshot) {
    return absl::InvalidArgumentError(
        "a snapshot does not say in what order the ops ran; give a verbose log "
        "or a trace, or read it with stats or top");
  }
  if (activity.look_ups.empty())
    return absl::InvalidArgumentError(
        "no primitive was created or run in it, so there is no cache to model; "
        "stats counts the rest");
  std::vector<size_t> capacities = options.capacities;
  if (capacities.empty()) {
    for (size_t capacity = 16;
         capacities.empty() || capacity / 2 < activity.ops.size();
         capacity *= 2)
      capacities.push_back(capacity);
  }
  for (size_t capacity : capacities)
    advice.curve.push_back(ModelAt(activity, capacity));
  advice.check = CheckModel(activity, options.capacities);
  advice.families = FindFamilies(activity);
  if (const Family* input = InputFamily(advice.families)) {
    advice.input = absl::StrCat(SizesText(*input), " in the first ",
                                activity.ops[input->members[0]].kind);
    advice.bucketing = EstimateBucketing(activity, *input, options.multiples,
                                         advice.check.capacity);
  }
  std::ranges::stable_sort(
      advice.families, std::greater(),
      [](const Family& family) { return family.members.size(); });
  advice.sharing = EstimateSharing(activity);
  Recommend(advice);
  return advice;
}

}  // namespace primcache::cli
