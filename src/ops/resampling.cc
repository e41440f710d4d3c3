#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/window.h"

namespace primcache::ops {
namespace {

absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(ExpectAlgorithm(op, Algorithm::kNearest,
                                  Algorithm::kInterpolate,
                                  "kNearest or kInterpolate"));
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 3, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  RETURN_IF_ERROR(ExpectRank(op, Arg::kDst, src.size(), src.size()));
  const Dims& dst = op.Find(Arg::kDst)->dims;
  if (ElementCount(src) == 0 && ElementCount(dst) > 0) {
    return Invalid(Shape(op, Arg::kSrc), ", which has nothing to sample");
  }
  return ExpectDims(op, Arg::kDst,
                    Join({src[0], src[1]}, Spatial(dst, src.size() - 2)));
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  return dnnl::resampling_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      Native(op.algorithm), builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), builder.Attributes());
}

}  // namespace

constinit const Family kResampling = {.required = {Arg::kSrc, Arg::kDst},
                                      .fields = {Field::kAlgorithm},
                                      .post_ops = true,
                                      .check = Check,
                                      .describe = Describe};

}  // namespace primcache::ops
