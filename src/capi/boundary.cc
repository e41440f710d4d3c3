#include "capi/boundary.h"

#include <array>
#include <new>
#include <span>

#include "absl/strings/str_cat.h"

namespace primcache::capi {
namespace {

// Of a fixed size, so that reporting a lack of memory takes none.
constinit thread_local std::array<char, 1024> last_error = {};

primcache_status Fail(primcache_status status, std::string_view message) {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

primcache_status CodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return PRIMCACHE_INVALID_ARGUMENT;
    case absl::StatusCode::kUnimplemented:
      return PRIMCACHE_UNIMPLEMENTED;
    case absl::StatusCode::kResourceExhausted:
      return PRIMCACHE_RESOURCE_EXHAUSTED;
    case absl::StatusCode::kNotFound:
      return PRIMCACHE_NOT_FOUND;
    case absl::StatusCode::kFailedPrecondition:
      return PRIMCACHE_FAILED_PRECONDITION;
    default:
      return PRIMCACHE_FAILED;
  }
}

DataType TypeOf(DLDataType type, std::string_view name) {
  struct Known {
    uint8_t code;
    DataType type;
  };
  constexpr Known kTypes[] = {
      {kDLFloat, DataType::kF32},   {kDLFloat, DataType::kF16},
      {kDLBfloat, DataType::kBf16}, {kDLInt, DataType::kS32},
      {kDLInt, DataType::kS8},      {kDLUInt, DataType::kU8},
      {kDLInt, DataType::kS4},      {kDLUInt, DataType::kU4}};
  for (const Known& known : kTypes) {
    if (known.code == type.code && BitWidth(known.type) == type.bits &&
        type.lanes == 1)
      return known.type;
  }
  throw std::invalid_argument(absl::StrCat(
      name, " has a type that no op takes: DLPack code ", int{type.code}, ", ",
      int{type.bits}, " bits, ", type.lanes, " lanes"));
}

}  // namespace

primcache_status Answer(absl::FunctionRef<absl::Status()> body) {
  try {
    const absl::Status status = body();
    return status.ok() ? PRIMCACHE_OK
                       : Fail(CodeOf(status.code()), status.message());
  } catch (const std::invalid_argument& error) {
    return Fail(PRIMCACHE_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return Fail(PRIMCACHE_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Fail(PRIMCACHE_FAILED, error.what());
  }
}

void CheckSize(const void* object, size_t given, size_t known, bool read) {
  constexpr size_t kMost = 4096;
  if (given < sizeof(size_t) || given > kMost || given % sizeof(void*) != 0)
    throw std::invalid_argument(absl::StrCat("a struct_size is ", given,
                                             "; set it to sizeof the struct"));
  const std::span bytes(static_cast<const char*>(object), given);
  if (read && given > known &&
      std::ranges::any_of(bytes.subspan(known), std::identity()))
    throw std::invalid_argument(
        "a struct has a field set that needs a newer primcache than " +
        std::string(primcache_version()));
}

Tensor TensorOf(const DLTensor& tensor, std::string_view name) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank ||
      (tensor.ndim > 0 && tensor.shape == nullptr))
    throw std::invalid_argument(
        absl::StrCat(name, " needs a shape of 0 to ", kMaxRank, " dims"));
  const auto rank = static_cast<size_t>(tensor.ndim);
  return {tensor.data != nullptr
              ? static_cast<char*>(tensor.data) + tensor.byte_offset
              : nullptr,
          kUnlimited,
          {TypeOf(tensor.dtype, name), std::span(tensor.shape, rank),
           tensor.strides != nullptr && rank > 0
               ? Layout::Strided(std::span(tensor.strides, rank))
               : Layout()}};
}

DLDevice DlpackOf(const Device& device) {
  return {device.kind() == DeviceKind::kCpu ? kDLCPU : kDLOneAPI,
          device.index()};
}

void CheckDevice(std::string_view name, DLDevice given, std::string_view whose,
                 DLDevice needed) {
  if (IsOn(given, needed)) return;
  const auto text = [](DLDevice device) {
    return absl::StrCat(device.device_type == kDLCPU ? "kDLCPU" : "kDLOneAPI",
                        " with device_id ", device.device_id);
  };
  throw std::invalid_argument(absl::StrCat(name, " is not on ", whose, ", ",
                                           text(needed), ", but on ",
                                           text(given)));
}

DLDevice DeviceOf(const DLTensor& tensor, std::string_view name) {
  if (tensor.device.device_type == kDLCPU ||
      tensor.device.device_type == kDLOneAPI)
    return tensor.device;
  throw std::invalid_argument(absl::StrCat(
      name, " is on DLPack device type ",
      static_cast<int>(tensor.device.device_type), ", not a CPU or an XPU"));
}

}  // namespace primcache::capi

const char* primcache_last_error() {
  return primcache::capi::last_error.data();
}
