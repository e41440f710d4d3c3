#include "runtime/recent_plans.h"

#include <algorithm>

namespace primcache::runtime {

RecentPlans::Nodes RecentPlans::Add(
    const std::shared_ptr<const store::Node>& node, size_t result_bytes,
    size_t room) {
  constexpr size_t kMost = 1024;
  Nodes going;
  const process::Lock lock(mutex_);
  const bool is_back = std::ranges::count(gone_, node->key.view().hash) > 0;
  kept_.push_back({node, result_bytes});
  result_bytes_ += result_bytes;
  while (kept_.size() > (is_back || result_bytes_ <= room ? kMost : 1)) {
    if (std::shared_ptr<const store::Node> oldest = kept_.front().node.lock())
      gone_[gone_count_++ % gone_.size()] =
          going.emplace_back(std::move(oldest))->key.view().hash;
    result_bytes_ -= kept_.front().result_bytes;
    kept_.pop_front();
  }
  return going;
}

}  // namespace primcache::runtime
