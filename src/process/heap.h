// Gives free memory back to the system. glibc keeps what is freed, and cannot
// use again the hole that an aligned block leaves, as each of oneDNN's
// descriptors does. Thread-safe.

#ifndef PRIMCACHE_PROCESS_HEAP_H_
#define PRIMCACHE_PROCESS_HEAP_H_

#include <cstddef>
#include <memory>

namespace primcache::process {

// 0 where there is no /proc.
size_t ResidentBytes();

// Calls malloc_trim(), which reaches every thread's heap but locks each in
// turn: for a millisecond in a small process, and for a third of a second in
// one with a fragmented gigabyte.
void TrimHeap();

// Gives back the larger free blocks of the calling thread's own heap, and
// returns the bytes that were resident. It allocates them one by one and drops
// their pages, so no other thread waits for longer than one allocation takes.
size_t SweepOwnHeap();

// Trims, if that is affordable, and says so. Trims of up to 2 ms may take a
// fifth of the time, and those of 40 ms or more a hundredth. Otherwise it may
// sweep.
bool GiveBackMemory();

// Wraps the owner of `bytes` that the host has handed over, to count them until
// they are released.
std::shared_ptr<const void> CountUntilReleased(
    std::shared_ptr<const void> owner, size_t bytes);

// Trims after such a release, for at most a fifth of the time. It also trims
// after the last release of a model that is a twentieth of the process or more.
void GiveBackReleased();

// While one lives, no trim is affordable.
class TrimPause {
 public:
  TrimPause();
  ~TrimPause();
  TrimPause(const TrimPause&) = delete;
  TrimPause& operator=(const TrimPause&) = delete;
};

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_HEAP_H_
