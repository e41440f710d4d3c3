// Writes a file so that readers see the old one or the new one, never a part.

#ifndef PRIMCACHE_PROCESS_ATOMIC_FILE_H_
#define PRIMCACHE_PROCESS_ATOMIC_FILE_H_

#include <cstdio>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace primcache::process {

// Writers of one file take turns, in any process, so `write` may read the old
// file and merge it. If `write` fails, the old file stays. The new one keeps
// its permissions. A link is followed. A pipe, a device or an open descriptor
// is appended to.
absl::Status WriteAtomically(const std::string& path,
                             absl::FunctionRef<absl::Status(std::FILE*)> write);

// For a path that is used later, when the process may have changed its
// directory. An empty one stays empty.
std::string Absolute(const std::string& path);

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_ATOMIC_FILE_H_
