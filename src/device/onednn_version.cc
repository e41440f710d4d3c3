#include "device/onednn_version.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "oneapi/dnnl/dnnl.h"

namespace primcache::device {

absl::Status CheckOneDnn(const dnnl_version_t& loaded) {
  // Within a major version, oneDNN only adds to its binary interface.
  if (loaded.major == DNNL_VERSION_MAJOR &&
      loaded.minor >= DNNL_VERSION_MINOR &&
      loaded.cpu_runtime == DNNL_CPU_RUNTIME)
    return absl::OkStatus();
  Dl_info library = {};
  const bool found = dladdr(dnnl_version(), &library) != 0;
  return absl::FailedPreconditionError(absl::StrCat(
      "primcache was built with the headers of oneDNN ", DNNL_VERSION_MAJOR,
      ".", DNNL_VERSION_MINOR, " for ", RuntimeName(DNNL_CPU_RUNTIME),
      ", but the process has loaded oneDNN ", loaded.major, ".", loaded.minor,
      " for ", RuntimeName(loaded.cpu_runtime), found ? " from " : "",
      found ? library.dli_fname : "", "; build primcache against that one"));
}

const char* RuntimeName(unsigned runtime) {
  switch (runtime) {
    case DNNL_RUNTIME_SEQ:
      return "no threads";
    case DNNL_RUNTIME_OMP:
      return "OpenMP";
    case DNNL_RUNTIME_TBB:
      return "TBB";
    case DNNL_RUNTIME_THREADPOOL:
      return "a threadpool";
    case DNNL_RUNTIME_OCL:
      return "OpenCL";
    case DNNL_RUNTIME_SYCL:
      return "SYCL";
    default:
      return "another runtime";
  }
}

}  // namespace primcache::device
