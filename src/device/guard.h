// The boundary at which exceptions, oneDNN's among them, become statuses.

#ifndef PRIMCACHE_DEVICE_GUARD_H_
#define PRIMCACHE_DEVICE_GUARD_H_

#include "absl/status/status.h"
#include "oneapi/dnnl/dnnl_common_types.h"

namespace primcache::device {

// For a status other than success.
absl::Status ToStatus(dnnl_status_t status, const char* what);

// Call from inside a catch block.
absl::Status CurrentExceptionStatus();

// `function` returns a Status or a StatusOr.
template <typename Function>
auto Guard(Function&& function) -> decltype(function()) {
  try {
    return function();
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_GUARD_H_
