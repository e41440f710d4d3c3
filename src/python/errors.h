// How a failed status reaches Python.

#ifndef PRIMCACHE_PYTHON_ERRORS_H_
#define PRIMCACHE_PYTHON_ERRORS_H_

#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace primcache::python {

// module.cc turns what these throw into a primcache.Error.
inline void Must(absl::Status status) {
  if (!status.ok()) throw absl::BadStatusOrAccess(std::move(status));
}

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw absl::BadStatusOrAccess(
      absl::InvalidArgumentError(absl::StrCat(parts...)));
}

}  // namespace primcache::python

#endif  // PRIMCACHE_PYTHON_ERRORS_H_
