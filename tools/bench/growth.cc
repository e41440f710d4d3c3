#include "bench/growth.h"

#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "bench/harness.h"
#include "cli/resident.h"

namespace primcache::bench {
namespace {

// The kernel's own high-water mark, so that no peak falls between samples.
double PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

// A thread of the host's, which allocates and frees within about a megabyte.
void Churn(const std::stop_token& stop) {
  std::mt19937 random(1);
  std::vector<std::string> blocks(64);
  while (!stop.stop_requested()) {
    for (int i = 0; i < 16; ++i)
      std::string(random() % 32768, 'x').swap(blocks[random() % blocks.size()]);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace

double PeakGrowthOverBudget(const Options& options, int sizes,
                            const std::function<void(Context&, int)>& run) {
  const std::jthread host(Churn);
  {
    // Pages in oneDNN's own code, which is no part of any cache. As it ends,
    // this context has the allocator give back its free memory.
    Context other(options);
    run(other, 10);
  }
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
    Fail(absl::UnavailableError("cannot reset the peak resident size"));
  }
  const double before = cli::ResidentBytes();
  Context context(options);
  run(context, sizes);
  return (PeakResidentBytes() - before) /
         static_cast<double>(context.GetStats().budget_bytes);
}

}  // namespace primcache::bench
