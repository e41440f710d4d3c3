#include "device/team.h"

#include <algorithm>
#include <utility>

namespace primcache::device {

void Team::Settle(int wanted) {
  // Inside a parallel region oneDNN stays on the calling thread.
  const bool alone = omp_in_parallel() != 0 || omp_get_max_active_levels() < 1;
  const int granted = alone ? 1 : std::min(wanted, omp_get_thread_limit());
  if (granted != size_) {
    outer_size_ = std::exchange(size_, granted);
    omp_set_num_threads(granted);
  }
  if (granted > 1 && omp_get_dynamic() != 0) {
    outer_dynamic_ = true;
    omp_set_dynamic(0);
  }
}

}  // namespace primcache::device
