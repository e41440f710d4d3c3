// The process's memory as the operating system counts it.

#ifndef PRIMCACHE_CLI_RESIDENT_H_
#define PRIMCACHE_CLI_RESIDENT_H_

#include <unistd.h>

#include <fstream>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace primcache::cli {

// 0 where there is no /proc.
inline double ResidentBytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// So that growth is not hidden in memory that was freed earlier.
inline void ReturnFreeMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RESIDENT_H_
