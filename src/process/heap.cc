#include "process/heap.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <utility>

#include "process/fork.h"

#ifdef __GLIBC__
#include <malloc.h>
#include "primcache/context.h"
#endif

namespace primcache::process {
namespace {

using Clock = std::chrono::steady_clock;

// What the host pays to fault a byte in again.
constexpr double kRefaultSeconds = 4e-6 / 4096;

// Limits some work to a share of the time, but for a short burst.
class Allowance {
 public:
  bool Open() const { return Clock::now() >= opens_.load(); }
  void Spend(double seconds, double share) {
    const auto stretched = [&](double time) {
      return std::chrono::duration_cast<Clock::duration>(
          std::chrono::duration<double>(time / share));
    };
    opens_ = std::max(opens_.load(), Clock::now() - stretched(kBurstSeconds)) +
             stretched(seconds);
  }

 private:
  static constexpr double kBurstSeconds = 0.01;
  std::atomic<Clock::time_point> opens_{Clock::time_point::min()};
};

// Of what was handed over. The second counts from when none was left.
constinit std::atomic<size_t> unreleased_bytes{0};
constinit std::atomic<size_t> released_bytes{0};

// Held inside a LongSection, by a trim or by what must not be disturbed by one.
constinit std::mutex turn;

// Unlike the clock, it does not count the time that others had the core.
double CpuSeconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) +
         1e-9 * static_cast<double>(now.tv_nsec);
}

double TimedTrim() {
  const double start = CpuSeconds();
  TrimHeap();
  return CpuSeconds() - start;
}

}  // namespace

size_t ResidentBytes() {
  size_t pages = 0;
  if (std::FILE* const file = std::fopen("/proc/self/statm", "re")) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    if (std::fscanf(file, "%*s %zu", &pages) != 1) pages = 0;
    std::fclose(file);
  }
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

MallocControl Jemalloc() {
  return reinterpret_cast<MallocControl>(dlsym(RTLD_DEFAULT, "mallctl"));
}

void TrimHeap() {
  if (void* const tcmalloc =
          dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory"))
    reinterpret_cast<void (*)()>(tcmalloc)();
  // 4096 means every arena.
  if (const MallocControl jemalloc = Jemalloc())
    jemalloc("arena.4096.purge", nullptr, nullptr, nullptr, 0);
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

bool TrimIfAffordable(size_t ours, bool urgent) {
  static constinit Allowance for_stalls;
  static constinit Allowance for_refaults;
  static constinit std::atomic<uint64_t> trims{0};
  // What the latest trims took from the host.
  static constinit std::atomic<double> taken{0};
  const bool worth_refaults =
      for_refaults.Open() || static_cast<double>(ours) >= taken;
  if (!for_stalls.Open() || !worth_refaults || LongSection::Interrupted())
    return false;
  const LongSection section;
  const uint64_t earlier = trims;
  if (urgent) turn.lock();
  if (!urgent && !turn.try_lock()) return false;
  const std::lock_guard hold(turn, std::adopt_lock);
  if (trims != earlier) return true;
  const size_t before = ResidentBytes();
  const double seconds = TimedTrim();
  const auto hosts =
      static_cast<double>(before - std::min(before, ResidentBytes() + ours));
  ++trims;
  taken = std::max(hosts, taken / 2);
  for_stalls.Spend(seconds,
                   std::clamp(std::pow(0.004 / seconds, 2), 0.01, 1.0));
  for_refaults.Spend(kRefaultSeconds * hosts, 0.02);
  return true;
}

std::unique_lock<std::mutex> PauseTrims() { return std::unique_lock(turn); }

std::shared_ptr<const void> CountUntilReleased(
    std::shared_ptr<const void> owner, size_t bytes) {
  unreleased_bytes += bytes;
  const void* const address = owner.get();
  return {address, [owner = std::move(owner), bytes](const void*) mutable {
            owner.reset();
            unreleased_bytes -= bytes;
            released_bytes += bytes;
          }};
}

void GiveBackReleased() {
  static constinit Allowance allowance;
  const bool ends_a_model = unreleased_bytes == 0 &&
                            released_bytes.exchange(0) > ResidentBytes() / 20;
  if (allowance.Open() || ends_a_model) allowance.Spend(TimedTrim(), 0.2);
}

}  // namespace primcache::process

size_t primcache::internal::ResidentBytes() { return process::ResidentBytes(); }
