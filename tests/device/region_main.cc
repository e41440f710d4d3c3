// Ops called from inside the host's own OpenMP regions.

#include <omp.h>

#include <algorithm>
#include <vector>

#include "primcache/primcache.h"

namespace {

int CountWrong(primcache::Context& context) {
  const std::vector<float> ones(size_t{384} * 384, 1);
  std::vector<float> dst(size_t{16} * 384);
  const absl::Status status = primcache::Matmul(
      context, {ones, {16, 384}}, {ones, {384, 384}}, {dst, {16, 384}});
  return status.ok() && std::ranges::count(dst, 384) == std::ssize(dst) ? 0 : 1;
}

}  // namespace

int main() {
  primcache::Context context;
  omp_set_num_threads(4);
  // Compiled first for four threads, which the regions will not give it.
  int wrong = CountWrong(context);
  for (int levels : {1, 2}) {
    omp_set_max_active_levels(levels);
    for (int threads : {1, 3}) {
#pragma omp parallel num_threads(threads) reduction(+ : wrong)
      {
        const primcache::SessionScope shared(7);
        wrong += CountWrong(context) + (omp_get_max_threads() == 4 ? 0 : 1);
      }
    }
  }
  return wrong + CountWrong(context);
}
