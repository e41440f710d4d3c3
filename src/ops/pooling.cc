#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/window.h"

namespace primcache::ops {
namespace {

absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(ExpectAlgorithm(
      op, Algorithm::kMaxPool, Algorithm::kAveragePoolWithPadding,
      "kMaxPool, kAveragePool or kAveragePoolWithPadding"));
  // Older versions of oneDNN take it, and add something else.
  if (Accumulates(op)) return Invalid("it takes no kAccumulate");
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 3, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  const int spatial = src.size() - 2;
  RETURN_IF_ERROR(ResolveWindow(op, spatial));
  RETURN_IF_ERROR(ResolveKernel(op, spatial));
  ASSIGN_OR_RETURN(const Dims places,
                   SlideWindow(op, Spatial(src, spatial), op.kernel));
  for (int i = 0; i < spatial; ++i) {
    if (op.kernel[i] == 1) op.dilations[i] = 1;
    const int64_t reach = (op.kernel[i] - 1) * op.dilations[i] + 1;
    const int64_t last = (places[i] - 1) * op.strides[i] - op.pad_begin[i];
    if (places[i] > 0 &&
        (op.pad_begin[i] >= reach || last >= src[i + 2] || src[i + 2] == 0)) {
      return Invalid("a ", DimsText(op.kernel),
                     " window would cover only padding");
    }
  }
  return ExpectWindowedDst(op, Join({src[0], src[1]}, places));
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  return dnnl::pooling_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      Native(op.algorithm), builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), Native(op.strides),
      Native(op.kernel), Native(op.dilations, -1), Native(op.pad_begin),
      Native(op.pad_end), builder.Attributes());
}

}  // namespace

constinit const Family kPooling = {
    .required = {Arg::kSrc, Arg::kDst},
    .fields = {Field::kAlgorithm, Field::kKernel, Field::kStrides,
               Field::kDilations, Field::kPadBegin, Field::kPadEnd},
    .post_ops = true,
    .check = Check,
    .describe = Describe};

}  // namespace primcache::ops
