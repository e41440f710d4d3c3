// Writes a file so that readers see the old one or the new one, never a part.

#ifndef PRIMCACHE_PROCESS_ATOMIC_FILE_H_
#define PRIMCACHE_PROCESS_ATOMIC_FILE_H_

#include <cstdio>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace primcache::process {

// A link is followed. A pipe, a device or an open descriptor is appended to.
absl::Status WriteAtomically(const std::string& path,
                             absl::FunctionRef<void(std::FILE*)> write);

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_ATOMIC_FILE_H_
