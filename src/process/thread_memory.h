// Measures the memory that one thread's work keeps, in a process whose other
// threads go on allocating. An allocator's usual totals are the process's.

#ifndef PRIMCACHE_PROCESS_THREAD_MEMORY_H_
#define PRIMCACHE_PROCESS_THREAD_MEMORY_H_

#include <cstddef>
#include <memory>

#include "absl/functional/function_ref.h"

namespace primcache::process {

// The memory that the calling thread has made resident since it began. It stays
// 0 where the kernel does not count page faults.
size_t BytesFaultedIn();

// Calls `make` up to twelve times, and returns the resident bytes that its
// results keep in all, or 0 at a null result. Where memory cannot be measured,
// it makes no call. Call it inside a LongSection and on a new thread, which has
// a heap to itself in glibc.
size_t MeasureKept(absl::FunctionRef<std::shared_ptr<const void>()> make);

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_THREAD_MEMORY_H_
