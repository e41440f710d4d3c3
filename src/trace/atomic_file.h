// Writes a file so that readers see the old one or the new one, never a part.

#ifndef PRIMCACHE_TRACE_ATOMIC_FILE_H_
#define PRIMCACHE_TRACE_ATOMIC_FILE_H_

#include <cstdio>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace primcache::trace {

// A link is followed. A pipe or a device is written in place.
absl::Status WriteAtomically(const std::string& path,
                             absl::FunctionRef<void(std::FILE*)> write);

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_ATOMIC_FILE_H_
