// Passing an absl::Status on.

#ifndef PRIMCACHE_CLI_STATUS_MACROS_H_
#define PRIMCACHE_CLI_STATUS_MACROS_H_

#include <utility>

#include "absl/status/statusor.h"

namespace primcache::cli {

// Moves the value of `result`, if it has one, into `target`.
template <typename T, typename Target>
absl::Status Assign(Target& target, absl::StatusOr<T> result) {
  if (!result.ok()) return result.status();
  target = *std::move(result);
  return absl::OkStatus();
}

}  // namespace primcache::cli

#define TRY(...) \
  if (absl::Status failure = (__VA_ARGS__); !failure.ok()) return failure

#endif  // PRIMCACHE_CLI_STATUS_MACROS_H_
