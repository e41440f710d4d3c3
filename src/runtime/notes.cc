#include "runtime/notes.h"

#include "absl/strings/str_cat.h"
#include "ops/native.h"

namespace primcache::runtime {

std::atomic<uint64_t>* Notes::ReferenceCalls(
    const std::string& implementation) {
  if (!ops::IsReference(implementation)) return nullptr;
  const process::Lock lock(mutex_);
  return &reference_calls_[implementation];
}

void Notes::CountUnshared(OpKind kind, std::string_view why) {
  const process::Lock lock(mutex_);
  ++unshared_[absl::StrCat(Name(kind), ": ", why)];
}

std::shared_ptr<const store::Node> Notes::AddSharedPlan(
    const std::shared_ptr<const store::Node>& node) {
  constexpr size_t kMost = 512;
  const process::Lock lock(mutex_);
  ++shared_plans_made_;
  shared_plans_.push_back(node);
  if (shared_plans_.size() <= kMost) return nullptr;
  std::shared_ptr<const store::Node> oldest = shared_plans_.front().lock();
  shared_plans_.pop_front();
  return oldest;
}

void Notes::AddTo(Stats& stats) const {
  stats.shapes.promotions = promotions;
  stats.ahead.stand_in_calls = stand_in_calls;
  const process::Lock lock(mutex_);
  stats.shapes.shared_plans = shared_plans_made_;
  stats.shapes.unshared = unshared_;
  for (const auto& [name, calls] : reference_calls_)
    stats.reference_calls[name] = calls;
}

}  // namespace primcache::runtime
