// Divides the rows of a host step among the threads that are worth waking.

#ifndef PRIMCACHE_COMPOSE_ROW_RANGES_H_
#define PRIMCACHE_COMPOSE_ROW_RANGES_H_

#include <algorithm>
#include <cstdint>

#include "device/team.h"
#include "plan/plan.h"

namespace primcache::ops {

class RowRanges {
 public:
  RowRanges(int64_t rows, int64_t width, const Target& target)
      : rows_(rows),
        threads_(static_cast<int>(
            std::clamp<int64_t>(std::min(rows, rows * width / kLeastElements),
                                1, target.threads))) {}

  // Calls work(the first row, the one after the last) for each range.
  absl::Status Run(const HostCall& call, auto work) const {
    device::RunOnTeam(call.pool, threads_, [&](int thread) {
      work(rows_ * thread / threads_, rows_ * (thread + 1) / threads_);
    });
    return absl::OkStatus();
  }

 private:
  // A few microseconds of work, which is what waking a thread costs.
  static constexpr int64_t kLeastElements = 4096;

  int64_t rows_;
  int threads_;
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_ROW_RANGES_H_
