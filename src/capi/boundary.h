// What crosses between C and C++: handles, errors, structs and tensors.

#ifndef PRIMCACHE_CAPI_BOUNDARY_H_
#define PRIMCACHE_CAPI_BOUNDARY_H_

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "primcache/c_api.h"
#include "primcache/primcache.h"

// NOLINTBEGIN(readability-identifier-naming): C names these.
struct primcache_context {
  primcache::Context context;
};

struct primcache_weights {
  primcache::Weights weights;
  DLDevice device;
};

struct primcache_device {
  primcache::Device device;
  std::string name = device.name();
  std::string description = device.description();
};
// NOLINTEND(readability-identifier-naming)

namespace primcache::capi {

// Runs `body`, and keeps its error for primcache_last_error(). The functions
// below throw std::invalid_argument, which this catches.
primcache_status Answer(absl::FunctionRef<absl::Status()> body);

template <typename T>
T& Needed(T* pointer, std::string_view name) {
  if (pointer == nullptr)
    throw std::invalid_argument(std::string(name) + " is null");
  return *pointer;
}

inline Context& ContextOf(primcache_context* context) {
  return Needed(context, "the context").context;
}
inline const char* PathOf(const char* path) {
  return &Needed(path, "the path");
}

// Throws unless a struct of `given` bytes can be taken for one of `known`: what
// a newer caller has added must be zero.
void CheckSize(const void* object, size_t given, size_t known, bool read);

// A caller's struct, of whatever version. All zeros for null.
template <typename T>
T Read(const T* given) {
  T known = {};
  if (given == nullptr) return known;
  CheckSize(given, given->struct_size, sizeof(T), /*read=*/true);
  std::memcpy(&known, given, std::min(given->struct_size, sizeof(T)));
  return known;
}

template <typename T>
void Write(T value, T& to) {
  CheckSize(&to, to.struct_size, sizeof(T), /*read=*/false);
  value.struct_size = to.struct_size;
  std::memcpy(&to, &value, std::min(to.struct_size, sizeof(T)));
}

Tensor TensorOf(const DLTensor& tensor, std::string_view name);

DLDevice DlpackOf(const Device& device);
// An ID of -1 in `needed` stands for any device of the type.
inline bool IsOn(DLDevice given, DLDevice needed) {
  return given.device_type == needed.device_type &&
         (given.device_id == needed.device_id || needed.device_id < 0);
}
// Throws unless the tensor is on a CPU or an XPU.
DLDevice DeviceOf(const DLTensor& tensor, std::string_view name);
// Throws unless the two are the same. `whose` says what `needed` is.
void CheckDevice(std::string_view name, DLDevice given, std::string_view whose,
                 DLDevice needed);
inline constexpr DLDevice kHost = {kDLCPU, 0};

}  // namespace primcache::capi

#endif  // PRIMCACHE_CAPI_BOUNDARY_H_
