#include "ops/window.h"

#include <span>
#include <string_view>

#include "ops/check.h"

namespace primcache::ops {
namespace {

absl::Status Resolve(Dims& values, std::string_view name, const Dims& usual,
                     int64_t least) {
  if (values.empty()) values = usual;
  if (values.size() == 1) values = Repeat(usual.size(), values[0]);
  if (values.size() != usual.size()) {
    return Invalid(name, " has ", values.size(), " values but there are ",
                   usual.size(), " spatial dims");
  }
  for (int64_t value : values) {
    if (value < least || value > kMaxDim) {
      return Invalid(name, " is ", DimsText(values), " but each must be from ",
                     least, " to ", kMaxDim);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ResolveWindow(Signature& signature, int spatial) {
  const Dims ones = Repeat(spatial, 1);
  RETURN_IF_ERROR(Resolve(signature.strides, "strides", ones, 1));
  RETURN_IF_ERROR(Resolve(signature.dilations, "dilations", ones, 1));
  RETURN_IF_ERROR(
      Resolve(signature.pad_begin, "pad_begin", Repeat(spatial, 0), 0));
  RETURN_IF_ERROR(
      Resolve(signature.pad_end, "pad_end", signature.pad_begin, -kMaxDim));
  for (int i = 0; i < spatial; ++i) {
    if (signature.pad_end[i] + signature.strides[i] <= 0) {
      return Invalid("pad_end is ", DimsText(signature.pad_end),
                     " but may be negative only by less than a stride");
    }
  }
  return absl::OkStatus();
}

absl::Status ExpectWindowedDst(Signature& signature, const Dims& dims) {
  absl::Status status = ExpectDims(signature, Arg::kDst, dims);
  if (status.ok()) return status;
  return Invalid(status.message(), ", with strides ",
                 DimsText(signature.strides), " and padding ",
                 DimsText(signature.pad_begin), " and ",
                 DimsText(signature.pad_end));
}

absl::Status ResolveKernel(Signature& signature, int spatial) {
  if (signature.kernel.empty()) return Invalid("the kernel's size is missing");
  return Resolve(signature.kernel, "kernel", Repeat(spatial, 1), 1);
}

Dims Spatial(const Dims& dims, int count) {
  return std::span(dims.end() - count, dims.end());
}

absl::StatusOr<Dims> SlideWindow(const Signature& signature, const Dims& input,
                                 const Dims& kernel) {
  Dims output;
  for (int i = 0; i < input.size(); ++i) {
    if (kernel[i] < 1) {
      return Invalid("the kernel is ", DimsText(kernel), ", which is empty");
    }
    const int64_t room = input[i] + signature.pad_begin[i] +
                         signature.pad_end[i] -
                         ((kernel[i] - 1) * signature.dilations[i] + 1);
    if (room < 0 && input[i] > 0) {
      return Invalid("the dilated ", DimsText(kernel),
                     " kernel is larger than the padded ", DimsText(input),
                     " input");
    }
    output.push_back(room < 0 ? 0 : room / signature.strides[i] + 1);
  }
  return output;
}

absl::StatusOr<Dims> SpreadWindow(const Signature& signature,
                                  const Dims& places, const Dims& kernel) {
  Dims output;
  for (int i = 0; i < places.size(); ++i) {
    output.push_back((places[i] - 1) * signature.strides[i] +
                     (kernel[i] - 1) * signature.dilations[i] + 1 -
                     signature.pad_begin[i] - signature.pad_end[i]);
    if (kernel[i] < 1 || output[i] < 0) {
      return Invalid("the ", DimsText(kernel),
                     " kernel and the padding leave no output");
    }
  }
  return output;
}

Dims Join(Dims head, const Dims& tail) {
  for (int64_t value : tail) head.push_back(value);
  return head;
}

Dims Repeat(int count, int64_t value) {
  Dims values;
  for (int i = 0; i < count; ++i) values.push_back(value);
  return values;
}

}  // namespace primcache::ops
