#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace {

absl::Status Check(Signature& op) {
  const Dims& src = op.Find(Arg::kSrc)->dims;
  RETURN_IF_ERROR(ExpectAlgorithm(op, Algorithm::kSoftmax,
                                  Algorithm::kLogSoftmax,
                                  "kSoftmax or kLogSoftmax"));
  RETURN_IF_ERROR(ResolveAxis(op, src.size()));
  return ExpectDims(op, Arg::kDst, src);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  return dnnl::softmax_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      Native(op.algorithm), builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), static_cast<int>(op.axis),
      builder.Attributes());
}

}  // namespace

constinit const Family kSoftmax = {.required = {Arg::kSrc, Arg::kDst},
                                   .optional = kDstScaleOnly,
                                   .fields = {Field::kAlgorithm, Field::kAxis},
                                   .post_ops = true,
                                   .in_place = true,
                                   .check = Check,
                                   .describe = Describe};

}  // namespace primcache::ops
