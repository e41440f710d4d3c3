#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace softmax_ops {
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

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Values::Tensor& src = in[Arg::kSrc];
  const int axis = static_cast<int>(in.op().axis);
  Index other = at;
  other[axis] = 0;
  // The log of the sum of the row's exponentials.
  std::vector<double>& total = in.Memo(other);
  if (total.empty()) {
    double most = -HUGE_VAL;
    double sum = 0;
    for (; other[axis] < src.dims()[axis]; ++other[axis])
      most = std::max(most, src[other]);
    while (other[axis]-- > 0) sum += std::exp(src[other] - most);
    total = {most + std::log(sum)};
  }
  const double log = src[at] - total[0];
  return in.op().algorithm == Algorithm::kLogSoftmax ? log : std::exp(log);
}

}  // namespace
}  // namespace softmax_ops

constinit const Family kSoftmax = {.required = {Arg::kSrc, Arg::kDst},
                                   .optional = kDstScaleOnly,
                                   .fields = {Field::kAlgorithm, Field::kAxis},
                                   .post_ops = true,
                                   .in_place = true,
                                   .check = softmax_ops::Check,
                                   .describe = softmax_ops::Describe,
                                   .formula = softmax_ops::Formula};

}  // namespace primcache::ops
