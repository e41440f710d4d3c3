#include <cmath>
#include <vector>

#include "device/guard.h"
#include "kernels/block.h"
#include "kernels/quantize.h"
#include "ops/check.h"
#include "primcache/ops.h"

namespace primcache {
namespace {

// The strides of a tensor that has `dims` and a buffer to match.
absl::StatusOr<Dims> CheckedStrides(std::string_view name,
                                    const ConstTensor& tensor, const Dims& dims,
                                    bool written) {
  TensorDesc desc = tensor.desc();
  RETURN_IF_ERROR(About(name, Normalize(desc)));
  if (desc.dims != dims)
    return Invalid(name, " are ", DimsText(desc.dims), " but must be ",
                   DimsText(dims));
  if (desc.layout == Layout::Any() || IsBlocked(desc) ||
      (written && OverlapsItself(desc)) ||
      tensor.buffer().registration != nullptr)
    return Invalid(name, " must be a plain or strided tensor");
  const size_t bytes = SpanBytes(desc);
  if (bytes > (tensor.data() != nullptr ? tensor.bytes() : 0))
    return Invalid("the buffer of ", name, " needs ", bytes, " bytes");
  if (reinterpret_cast<uintptr_t>(tensor.data()) % (BitWidth(desc.type) / 8) !=
      0)
    return Invalid("the buffer of ", name, " is not aligned to its elements");
  return StridesOf(desc);
}

absl::Status Quantize(const ConstTensor& weights, int output_dim,
                      const Tensor& values, const Tensor& scales) {
  const DataType type = weights.desc().type;
  const Dims& dims = weights.desc().dims;
  if (dims.size() != 2 || !IsFloat(type))
    return Invalid("the weights are ", ToString(weights.desc()),
                   " but must be a matrix of floats");
  if (output_dim != 0 && output_dim != 1)
    return Invalid("output_dim is ", output_dim, " but must be 0 or 1");
  if (values.desc().type != DataType::kS8 ||
      scales.desc().type != DataType::kF32)
    return Invalid("the values must be s8, and the scales f32");
  const int input_dim = 1 - output_dim;
  ASSIGN_OR_RETURN(const Dims from,
                   CheckedStrides("the weights", weights, dims, false));
  ASSIGN_OR_RETURN(const Dims to,
                   CheckedStrides("the values", values, dims, true));
  ASSIGN_OR_RETURN(const Dims step, CheckedStrides("the scales", scales,
                                                   {dims[output_dim]}, true));
  std::vector<float> row(dims[input_dim]);
  std::vector<int8_t> bytes(row.size());
  const kernels::Block given = {
      type, static_cast<std::byte*>(const_cast<void*>(weights.data())),
      from[output_dim], from[input_dim]};
  const kernels::Block results = {DataType::kS8,
                                  static_cast<std::byte*>(values.data()),
                                  to[output_dim], to[input_dim]};
  for (int64_t output = 0; output < dims[output_dim]; ++output) {
    Copy(given.At(output, 0), kernels::Block::Of(row.data(), 0), 1,
         std::ssize(row));
    const float scale =
        kernels::QuantizeSignedRow(row.data(), std::ssize(row), bytes.data());
    Copy({DataType::kS8, reinterpret_cast<std::byte*>(bytes.data())},
         results.At(output, 0), 1, std::ssize(row));
    if (std::isnan(scale))
      return Invalid("output ", output, " has a weight that is not finite");
    static_cast<float*>(scales.data())[output * step[0]] = scale;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status QuantizeWeights(const ConstTensor& weights, int output_dim,
                             const Tensor& values, const Tensor& scales) {
  return About("quantizing weights", device::Guard([&] {
                 return Quantize(weights, output_dim, values, scales);
               }));
}

}  // namespace primcache
