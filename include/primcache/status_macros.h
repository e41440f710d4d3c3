// Passing an absl::Status on, for the library and its tools. These may change,
// and no other header includes this one.

#ifndef PRIMCACHE_STATUS_MACROS_H_
#define PRIMCACHE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(...)                                   \
  do {                                                         \
    if (absl::Status failure = (__VA_ARGS__); !failure.ok()) { \
      return failure;                                          \
    }                                                          \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define ASSIGN_OR_RETURN(target, ...) \
  PRIMCACHE_ASSIGN(PRIMCACHE_JOIN(result_, __LINE__), target, __VA_ARGS__)
#define PRIMCACHE_ASSIGN(result, target, ...) \
  auto result = (__VA_ARGS__);                \
  if (!result.ok()) return result.status();   \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define PRIMCACHE_JOIN(a, b) PRIMCACHE_JOIN_EXPANDED(a, b)
#define PRIMCACHE_JOIN_EXPANDED(a, b) a##b

#endif  // PRIMCACHE_STATUS_MACROS_H_
