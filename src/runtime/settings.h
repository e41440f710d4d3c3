// Options with the environment and the defaults applied.

#ifndef PRIMCACHE_RUNTIME_SETTINGS_H_
#define PRIMCACHE_RUNTIME_SETTINGS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "primcache/context.h"

namespace primcache::runtime {

struct Settings {
  static Settings From(const Options& options);

  // Each JIT kernel is a memory mapping, and a process may have about 65,000.
  size_t capacity = 4096;

  // Names the first malformed variable, whose setting keeps its default.
  absl::Status status;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_SETTINGS_H_
