// Whether the oneDNN that is loaded is the one that this was compiled for.

#ifndef PRIMCACHE_DEVICE_ONEDNN_VERSION_H_
#define PRIMCACHE_DEVICE_ONEDNN_VERSION_H_

#include "absl/status/status.h"
#include "oneapi/dnnl/dnnl_common_types.h"

namespace primcache::device {

// Every 3.x and every threading runtime has the same soname, so the loader
// takes whichever came first. The code here is chosen by both at compile time.
absl::Status CheckOneDnn(const dnnl_version_t& loaded);

// For one of oneDNN's DNNL_RUNTIME_* values.
const char* RuntimeName(unsigned runtime);

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_ONEDNN_VERSION_H_
