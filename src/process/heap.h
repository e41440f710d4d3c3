// Gives free memory back to the system. An allocator keeps what is freed for
// the thread that had it, and glibc cannot use again the hole that an aligned
// block leaves, as each of oneDNN's descriptors does. Thread-safe.

#ifndef PRIMCACHE_PROCESS_HEAP_H_
#define PRIMCACHE_PROCESS_HEAP_H_

#include <cstddef>
#include <memory>
#include <mutex>

namespace primcache::process {

// 0 where there is no /proc.
size_t ResidentBytes();

// jemalloc's mallctl(), or null under another allocator.
using MallocControl = int (*)(const char*, void*, size_t*, void*, size_t);
MallocControl Jemalloc();

// Has glibc, jemalloc or tcmalloc give back all that it can, at any cost.
void TrimHeap();

// Trims if that is affordable, and says whether there has been a trim. `ours`
// is the most free memory that we can have added since the last. A trim has two
// costs:
// - Other threads' allocations wait: for a millisecond in a small process, and
//   for a third of a second in one with a fragmented gigabyte. Trims of over
//   4 ms are spaced out, until those of 40 ms take a hundredth of the time.
// - What it releases beyond `ours` is the host's, which will fault it in
//   again. That may take a fiftieth of the time, unless `ours` is as large.
// One that is `urgent` waits for a pause or another trim to end.
bool TrimIfAffordable(size_t ours, bool urgent);

// Holds those trims off. Call it inside a LongSection.
std::unique_lock<std::mutex> PauseTrims();

// Wraps the owner of `bytes` that the host has handed over, to count them until
// they are released.
std::shared_ptr<const void> CountUntilReleased(
    std::shared_ptr<const void> owner, size_t bytes);

// Trims after such a release, for at most a fifth of the time. It also trims
// after the last release of a model that is a twentieth of the process or more.
void GiveBackReleased();

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_HEAP_H_
