// The process's memory as the operating system counts it.

#ifndef PRIMCACHE_CLI_RESIDENT_H_
#define PRIMCACHE_CLI_RESIDENT_H_

#include "primcache/context.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace primcache::cli {

inline double ResidentBytes() {
  return static_cast<double>(internal::ResidentBytes());
}

// So that growth is not hidden in memory that was freed earlier.
inline void ReturnFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RESIDENT_H_
