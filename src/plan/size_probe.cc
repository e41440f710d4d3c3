#include "plan/size_probe.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "process/heap.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

// Copies are compiled until there are this many, or they take this much.
constexpr size_t kMostCopies = 12;
constexpr size_t kEnoughBytes = size_t{3} << 19;

// A heap that has been in use for long has more gaps than the probe's, and the
// budget must also cover compiles and probes while they run.
constexpr double kWear = 1.4;
constexpr double kLeastBelievable = 0.1;

// Leaves a hole of some megabytes in this thread's heap, below the block that
// it returns. What a compile frees at the top of a heap goes back to the system
// unseen, and would be counted as kept.
std::unique_ptr<char[]> MakeRoom() {
  std::vector<std::unique_ptr<char[]>> blocks(96);
  for (auto& block : blocks)
    block = std::make_unique_for_overwrite<char[]>(120 << 10);
  return std::move(blocks.back());
}

}  // namespace

size_t BytesFaultedIn() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // A sanitizer's allocator faults in new pages for every temporary, so its
  // faults say nothing of what a primitive keeps. The table's sizes then stand.
  return 0;
#endif
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return static_cast<size_t>(usage.ru_minflt) *
         static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

absl::StatusOr<double> MeasureOverEstimate(std::span<const Recompile> plans) {
  std::vector<Plan> copies;
  copies.reserve(kMostCopies);
  // A trim would take away what the compiles free before it has been counted.
  const process::TrimPause pause;
  const std::unique_ptr<char[]> lid = MakeRoom();
  // Free memory that is resident already would be used without a fault.
  process::SweepOwnHeap();
  const size_t start = BytesFaultedIn();
  const absl::Cleanup give_back = [&] {
    copies.clear();
    process::SweepOwnHeap();
  };
  size_t estimated = 0;
  size_t faulted = 0;
  while (copies.size() < kMostCopies && faulted < kEnoughBytes) {
    ASSIGN_OR_RETURN(Plan copy, plans[copies.size() % plans.size()]());
    estimated += copies.emplace_back(std::move(copy)).bytes;
    faulted = BytesFaultedIn() - start;
  }
  // Less what the compiles freed again.
  const size_t freed = process::SweepOwnHeap();
  faulted = BytesFaultedIn() - start;
  const size_t kept = faulted - std::min(faulted, freed);
  const double ratio =
      kWear * static_cast<double>(kept) / static_cast<double>(estimated);
  // So few faults mean huge pages, or a heap that is shared with the host.
  return ratio < kLeastBelievable ? 1 : ratio;
}

}  // namespace primcache::ops
