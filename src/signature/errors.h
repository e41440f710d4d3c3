// Shorthand for making and passing on an absl::Status.

#ifndef PRIMCACHE_SIGNATURE_ERRORS_H_
#define PRIMCACHE_SIGNATURE_ERRORS_H_

#include <new>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "primcache/status_macros.h"

namespace primcache {

// Newer abseil would note this line in the status, and print it to the user.
inline absl::Status Failure(absl::StatusCode code, std::string_view message) {
#if ABSL_LTS_RELEASE_VERSION >= 20260526
  return {code, message, absl::SourceLocation()};
#else
  return {code, message};
#endif
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return Failure(absl::StatusCode::kInvalidArgument, absl::StrCat(parts...));
}

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// `status` with "subject: " before its message.
inline absl::Status About(std::string_view subject,
                          const absl::Status& status) {
  if (status.ok()) return status;
  try {
    return Failure(status.code(),
                   absl::StrCat(subject, ": ", status.message()));
  } catch (const std::bad_alloc&) {
    return status;
  }
}

// For a subject with a name of the caller's.
inline absl::Status About(std::string_view sort, std::string_view name,
                          const absl::Status& status) {
  try {
    return About(absl::StrCat(sort, " \"", absl::CHexEscape(name), "\""),
                 status);
  } catch (const std::bad_alloc&) {
    return status;
  }
}

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_ERRORS_H_
