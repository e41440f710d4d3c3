// The version of these headers. Usable from C and C++, on any thread.

#ifndef PRIMCACHE_VERSION_H_
#define PRIMCACHE_VERSION_H_

#define PRIMCACHE_VERSION_MAJOR 0
#define PRIMCACHE_VERSION_MINOR 5
#define PRIMCACHE_VERSION_PATCH 0

#endif  // PRIMCACHE_VERSION_H_
