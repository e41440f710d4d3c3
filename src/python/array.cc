#include "python/array.h"

#include <algorithm>
#include <span>
#include <string>

#include "dlpack/dlpack.h"
#include "primcache/stats.h"
#include "python/errors.h"

namespace primcache::python {
namespace {

DataType TypeOf(DLDataType type, std::string_view name) {
  constexpr std::pair<uint8_t, DataType> kTypes[] = {
      {kDLFloat, DataType::kF32},   {kDLFloat, DataType::kF16},
      {kDLBfloat, DataType::kBf16}, {kDLInt, DataType::kS32},
      {kDLInt, DataType::kS8},      {kDLUInt, DataType::kU8},
      {kDLBool, DataType::kU8}};
  for (const auto& [code, ours] : kTypes) {
    if (code == type.code && BitWidth(ours) == type.bits && type.lanes == 1)
      return ours;
  }
  Refuse(
      name, " holds ", type.bits, "-bit ",
      type.code == kDLFloat ? "floats" : "values",
      "; an op takes float32, float16, bfloat16, int32, int8, uint8 or bool");
}

Tensor TensorOf(const DLTensor& array, std::string_view name) {
  if (array.device.device_type != kDLCPU)
    Refuse(name, " is on DLPack device type ",
           static_cast<int>(array.device.device_type), ", not on the CPU");
  if (array.ndim > kMaxRank)
    Refuse(name, " has ", array.ndim, " dims, and may have ", kMaxRank);
  const auto rank = static_cast<size_t>(array.ndim);
  TensorDesc desc = {TypeOf(array.dtype, name), std::span(array.shape, rank)};
  int64_t dense = 1;
  for (int dim = array.ndim; array.strides != nullptr && dim-- > 0;
       dense *= array.shape[dim]) {
    if (array.shape[dim] > 1 && array.strides[dim] != dense) {
      desc.layout = Layout::Strided(std::span(array.strides, rank));
      break;
    }
  }
  return {array.data != nullptr
              ? static_cast<char*>(array.data) + array.byte_offset
              : nullptr,
          kUnlimited, desc};
}

// DLPack's way to look at an array without running Python code, which is many
// times faster for PyTorch. Null if the array's type lacks it.
DLPackDLTensorFromPyObjectNoSync QuickViewOf(nb::handle object) {
  static const nb::handle name =
      PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  // A look-up is slow, so the first types are remembered, and kept alive.
  static constinit std::pair<PyObject*, DLPackDLTensorFromPyObjectNoSync>
      known[8] = {};
  auto* place = std::ranges::find_if(known, [&](const auto& one) {
    return one.first == object.type().ptr() || one.first == nullptr;
  });
  if (place != std::end(known) && place->first != nullptr) return place->second;
  const nb::object table = nb::getattr(object.type(), name, nb::none());
  DLPackDLTensorFromPyObjectNoSync view = nullptr;
  if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0) {
    const auto* api = static_cast<const DLPackExchangeAPI*>(
        PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (api->header.version.major == DLPACK_MAJOR_VERSION)
      view = api->dltensor_from_py_object_no_sync;
  }
  if (place != std::end(known)) *place = {object.type().inc_ref().ptr(), view};
  return view;
}

}  // namespace

Array::Array(nb::handle object, std::string_view name, bool written)
    : object_(nb::borrow(object)) {
  DLTensor array = {nullptr, {kDLCPU, 0}, 0, {}, nullptr, nullptr, 0};
  if (const auto view = QuickViewOf(object)) {
    if (view(object.ptr(), &array) != 0) {
      const std::string text = nb::str(nb::python_error().value()).c_str();
      Refuse(name, " cannot be read through DLPack: ",
             text.substr(0, text.find('\n')));
    }
    tensor_ = TensorOf(array, name);
    return;
  }
  nb::ndarray<> writable;
  if (written && nb::try_cast(object, writable, /*convert=*/false)) {
    exported_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(object, exported_, /*convert=*/false)) {
    Refuse(name, " is a ", nb::inst_name(object).c_str(),
           " that DLPack cannot describe; give an array of plain numbers");
  } else if (written) {
    Refuse(name, " is read-only");
  }
  const nb::dlpack::dtype type = exported_.dtype();
  array.data = const_cast<void*>(exported_.data());
  array.device.device_type = static_cast<DLDeviceType>(exported_.device_type());
  array.ndim = static_cast<int>(exported_.ndim());
  array.dtype = {type.code, type.bits, type.lanes};
  array.shape = const_cast<int64_t*>(exported_.shape_ptr());
  array.strides = const_cast<int64_t*>(exported_.stride_ptr());
  tensor_ = TensorOf(array, name);
}

}  // namespace primcache::python
