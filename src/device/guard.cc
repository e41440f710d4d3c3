#include "device/guard.h"

#include <cxxabi.h>

#include <exception>
#include <new>

#include "absl/strings/str_cat.h"
#include "oneapi/dnnl/dnnl_common.hpp"
#include "oneapi/dnnl/dnnl_debug.h"

namespace primcache::device {

absl::Status ToStatus(dnnl_status_t status, const char* what) {
  absl::StatusCode code = absl::StatusCode::kInternal;
  if (status == dnnl_unimplemented) code = absl::StatusCode::kUnimplemented;
  if (status == dnnl_out_of_memory) code = absl::StatusCode::kResourceExhausted;
  if (status == dnnl_invalid_arguments) {
    code = absl::StatusCode::kInvalidArgument;
  }
  return {code,
          absl::StrCat("oneDNN reports ", dnnl_status2str(status), ": ", what)};
}

absl::Status CurrentExceptionStatus() {
  try {
    throw;
  } catch (const dnnl::error& error) {
    return ToStatus(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled; stopping that aborts.
#endif
  } catch (...) {
    return absl::UnknownError("an exception of unknown type was thrown");
  }
}

}  // namespace primcache::device
