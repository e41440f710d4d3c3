#include "process/heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "process/fork.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace primcache::process {
namespace {

using Clock = std::chrono::steady_clock;

// The pages in the blocks that a sweep allocates, pass by pass. glibc would map
// a block of 128 KiB by itself.
constexpr size_t kBlockPages[] = {31, 21, 14, 9, 5};
constexpr size_t kMostBlocks = 4096;
constexpr size_t kWorthASweep = size_t{1} << 18;
constexpr size_t kLongestRun = 128;
constexpr size_t kLookAheadPages = 2048;

// Until a trim has been timed, memory is taken to be as slow as the worst seen.
constexpr double kSecondsForAByte = 0.3 / (1 << 30);

constinit std::atomic<int> pauses{0};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The time that may be spent on one way of giving memory back. It builds up as
// the clock runs.
class Allowance {
 public:
  // Takes `seconds` if they are there, where such work may have this `share` of
  // all time.
  bool Take(double seconds, double share) {
    const Lock lock(mutex_);
    seconds_ = std::min(seconds_ + share * SecondsSince(filled_),
                        std::max(kBurst, seconds));
    filled_ = Clock::now();
    if (seconds_ < seconds) return false;
    seconds_ -= seconds;
    return true;
  }
  void Add(double seconds) {
    const Lock lock(mutex_);
    seconds_ += seconds;
  }

 private:
  // Enough for a small process to trim several times in a row.
  static constexpr double kBurst = 0.025;

  Mutex mutex_;
  double seconds_ ABSL_GUARDED_BY(mutex_) = kBurst;
  Clock::time_point filled_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

// Of the last trim.
constinit std::atomic<double> trim_seconds{0};
constinit std::atomic<size_t> trimmed_to{0};

// Of what was handed over. The second counts from when none was left.
constinit std::atomic<size_t> unreleased_bytes{0};
constinit std::atomic<size_t> released_bytes{0};

size_t PageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

// The pages need not be mapped.
size_t CountResident(std::byte* start, size_t pages) {
  std::array<unsigned char, kLookAheadPages> flags = {};
  mincore(start, pages * PageBytes(), flags.data());
  return std::count_if(flags.data(), flags.data() + pages,
                       [](int flag) { return (flag & 1) != 0; });
}

}  // namespace

size_t SweepOwnHeap() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // A sanitizer's allocator never hands out what was just freed.
  return 0;
#endif
  const size_t page = PageBytes();
  // A list through the blocks themselves, so that the sweep needs no memory.
  void** held = nullptr;
  size_t released = 0;
  for (size_t pages : kBlockPages) {
    // After the first pass, no hole has room for two blocks.
    const size_t longest_run = pages == kBlockPages[0] ? kLongestRun : 1;
    // The smallest hole that fits comes first, and the top of the heap last.
    for (size_t count = 0, run = 0; count < kMostBlocks && run < longest_run;
         ++count) {
      auto** const block = static_cast<void**>(std::malloc(pages * page));
      if (block == nullptr) break;
      const auto address = reinterpret_cast<uintptr_t>(block);
      const bool follows =
          address - reinterpret_cast<uintptr_t>(held) < (pages + 1) * page;
      *block = static_cast<void*>(std::exchange(held, block));
      // Its whole pages, but for the one with the link.
      auto* const start =
          reinterpret_cast<std::byte*>(block) + (page - address % page);
      const size_t resident = CountResident(start, pages - 1);
      if (resident > 0 &&
          madvise(start, (pages - 1) * page, MADV_DONTNEED) == 0)
        released += resident * page;
      // Each block leaves a page resident, which the next sweep finds.
      if (resident > 2) {
        run = 0;
        continue;
      }
      run = follows ? run + 1 : 0;
      // A hole is followed by memory in use, and the top by nothing.
      if (run > 0 &&
          CountResident(start + (pages + 1) * page, kLookAheadPages) == 0)
        break;
    }
  }
  while (held != nullptr)
    std::free(
        static_cast<void*>(std::exchange(held, static_cast<void**>(*held))));
  return released;
}

size_t ResidentBytes() {
  size_t pages = 0;
  if (std::FILE* const file = std::fopen("/proc/self/statm", "re")) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    if (std::fscanf(file, "%*s %zu", &pages) != 1) pages = 0;
    std::fclose(file);
  }
  return pages * PageBytes();
}

void TrimHeap() {
  const Clock::time_point start = Clock::now();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  trim_seconds = SecondsSince(start);
  trimmed_to = ResidentBytes();
}

bool GiveBackMemory() {
  static auto* const for_trims = new Allowance();
  static auto* const for_sweeps = new Allowance();
  const size_t resident = ResidentBytes();
  const double expected =
      trim_seconds +
      kSecondsForAByte *
          static_cast<double>(resident - std::min(resident, trimmed_to.load()));
  const double share = std::clamp(0.0004 / expected, 0.01, 0.2);
  if (pauses == 0 && for_trims->Take(expected, share)) {
    TrimHeap();
    for_trims->Add(expected - trim_seconds);
    return true;
  }
  // A sweep costs only this thread, so it is held back only while it finds
  // little.
  const Clock::time_point start = Clock::now();
  if (for_sweeps->Take(0, 0.05) && SweepOwnHeap() < kWorthASweep)
    for_sweeps->Add(-SecondsSince(start));
  return false;
}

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
  static auto* const allowance = new Allowance();
  const bool ends_a_model = unreleased_bytes == 0 &&
                            released_bytes.exchange(0) > ResidentBytes() / 20;
  if (pauses > 0 || !(allowance->Take(0, 0.2) || ends_a_model)) return;
  TrimHeap();
  allowance->Add(-trim_seconds);
}

TrimPause::TrimPause() { ++pauses; }
TrimPause::~TrimPause() { --pauses; }

}  // namespace primcache::process
