// Which shared plans a context keeps. One takes microseconds to make, but its
// small allocations land among the host's tensors. On glibc, each plan then
// keeps a hole of about a tensor's size from being used again. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_RECENT_PLANS_H_
#define PRIMCACHE_RUNTIME_RECENT_PLANS_H_

#include <array>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "process/fork.h"
#include "store/records.h"

namespace primcache::runtime {

class RecentPlans {
 public:
  using Nodes = absl::InlinedVector<std::shared_ptr<const store::Node>, 4>;

  // Returns the plans that should now go, so that the results of the rest add
  // up to no more than `room`. A plan that has lately gone and is needed again
  // may pass that limit, so a model of one size ends up with all of its plans.
  Nodes Add(const std::shared_ptr<const store::Node>& node, size_t result_bytes,
            size_t room);

 private:
  struct Kept {
    std::weak_ptr<const store::Node> node;
    size_t result_bytes;
  };

  process::Mutex mutex_;
  std::deque<Kept> kept_ ABSL_GUARDED_BY(mutex_);
  size_t result_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The hashes of the latest that went.
  std::array<uint64_t, 512> gone_ ABSL_GUARDED_BY(mutex_) = {};
  size_t gone_count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_RECENT_PLANS_H_
