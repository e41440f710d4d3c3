#include "report/explain.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "signature/difference.h"
#include "signature/entry_key.h"

namespace primcache::report {
namespace {

using Words = std::span<const uint64_t>;

bool IsCustom(Words key) {
  return static_cast<OpKind>(key[0]) == OpKind::kCustom;
}

// A word that differs counts 1, and a little more the further off it is. The
// last word, which says where the op runs, counts for less than any other.
double Distance(Words a, Words b) {
  if (a.size() != b.size())
    return 100 + std::abs(static_cast<double>(a.size()) -
                          static_cast<double>(b.size()));
  double distance = a.back() == b.back() ? 0 : 0.5;
  for (size_t i = 0; i + 1 < a.size(); ++i) {
    if (a[i] == b[i]) continue;
    const auto [low, high] = std::minmax(a[i], b[i]);
    distance +=
        1 + 0.1 * static_cast<double>(high - low) / static_cast<double>(high);
  }
  return distance;
}

std::string ByNearest(const store::Miss& miss,
                      std::span<const store::Listed> cached) {
  Words nearest;
  double least = std::numeric_limits<double>::infinity();
  for (const store::Listed& listed : cached) {
    const Words key = listed.node->key.view().words;
    if (listed.admitted >= miss.order || PieceKey::Is(key) ||
        key[0] != miss.key[0] || std::ranges::equal(key, miss.key))
      continue;
    if (const double distance = Distance(key, miss.key); distance < least) {
      least = distance;
      nearest = key;
    }
  }
  if (nearest.empty()) return "the first of its kind";

  std::vector<std::string> reasons =
      Differences(Key::Decode(miss.key), Key::Decode(nearest));
  // What follows from the sources adds nothing.
  if (reasons.size() > 1 && reasons[0].starts_with("src dim"))
    std::erase_if(reasons, [](const std::string& reason) {
      return reason.starts_with("dst dim");
    });
  const TargetBits now = TargetBits::Of(miss.key);
  const TargetBits was = TargetBits::Of(nearest);
  if (now.threads != was.threads)
    reasons.push_back(absl::StrCat("another thread count: ", now.threads,
                                   ", was ", was.threads));
  if (now.engine != was.engine) reasons.emplace_back("another engine");
  if (now.math != was.math)
    reasons.push_back(absl::StrCat("another default math mode: ",
                                   Name(now.math), ", was ", Name(was.math)));
  constexpr size_t kMostReasons = 3;
  if (reasons.size() > kMostReasons) {
    reasons[kMostReasons] =
        absl::StrCat(reasons.size() - kMostReasons, " more");
    reasons.resize(kMostReasons + 1);
  }
  return absl::StrJoin(reasons, "; ");
}

}  // namespace

std::string OpOf(Words key) {
  return IsCustom(key) ? "custom" : ToString(Key::Decode(key));
}

std::string Explain(const store::Miss& miss,
                    std::span<const store::Listed> cached) {
  using Sort = store::Miss::Sort;
  if (IsCustom(miss.key) && KeylessKey::Is(miss.key))
    return "it has no key, so it is never cached";
  if (miss.sort == Sort::kNoRoom) return "the limits have no room for it";
  if (miss.sort == Sort::kJoined)
    return "new to this thread or session; already compiled";
  if (miss.past == store::Past::kEvicted) return "evicted";
  if (miss.past == store::Past::kDropped)
    return "cleared, or its session was dropped";
  return IsCustom(miss.key) ? "a new key" : ByNearest(miss, cached);
}

}  // namespace primcache::report
