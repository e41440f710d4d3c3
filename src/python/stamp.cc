#include "python/stamp.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/hash/hash.h"
#include "python/array.h"
#include "python/bindings.h"
#include "python/errors.h"

namespace primcache::python {
namespace {

// A change through `.data` or NumPy leaves the version as it was, so values are
// read too. Reading all of them would cost as much as the op.
constexpr int64_t kSamples = 32;

size_t HashOfSamples(const Tensor& tensor) {
  const TensorDesc& desc = tensor.desc();
  const bool strided = desc.layout.kind() == Layout::Kind::kStrided;
  int64_t count = 1;
  int64_t last = 0;
  for (int dim = desc.dims.size(); dim-- > 0; count *= desc.dims[dim])
    last +=
        (desc.dims[dim] - 1) * (strided ? desc.layout.strides()[dim] : count);
  if (count == 0) return 0;
  const auto* values = static_cast<const float*>(tensor.data());
  // An odd step does not keep to one column.
  const int64_t step = std::max<int64_t>(last / kSamples - 1, 0) | 1;
  uint32_t samples[kSamples];
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t at = i + 1 < kSamples ? std::min(i * step, last) : last;
    std::memcpy(&samples[i], values + at, sizeof(float));
  }
  return absl::HashOf(
      std::string_view(reinterpret_cast<char*>(samples), sizeof(samples)));
}

}  // namespace

void Stamp::Add(nb::handle tensor) {
  static const nb::handle is_inference =
      PyUnicode_InternFromString("is_inference");
  static const nb::handle version = PyUnicode_InternFromString("_version");
  where = absl::HashOf(where);
  if (tensor.is_none()) return;
  const Array array(tensor, "a parameter");
  const TensorDesc& desc = array.tensor().desc();
  if (desc.type != DataType::kF32) Refuse("a parameter is not float32");
  where = absl::HashOf(where, array.tensor().data());
  for (int64_t size : desc.dims) where = absl::HashOf(where, size);
  for (int64_t stride : desc.layout.strides())
    where = absl::HashOf(where, stride);
  // What was made in inference mode has no version.
  const bool counted = !nb::cast<bool>(tensor.attr(is_inference)());
  what = absl::HashOf(what, HashOfSamples(array.tensor()),
                      counted ? nb::cast<int64_t>(tensor.attr(version)) : 0);
}

void BindStamp(nb::module_& module) {
  module.def("stamp", [](const nb::args& tensors) {
    Stamp stamp;
    for (const nb::handle tensor : tensors) stamp.Add(tensor);
    return nb::make_tuple(stamp.where, stamp.what);
  });
}

}  // namespace primcache::python
