#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace prelu_ops {
namespace {

absl::Status Check(Signature& op) {
  // oneDNN takes the pair, and its kernel has an illegal instruction.
  if (IsFloat(op.Find(Arg::kSrc)->type) &&
      !IsFloat(op.Find(Arg::kWeights)->type))
    return Invalid("the slope is ", Name(op.Find(Arg::kWeights)->type),
                   " but must be a float, as src is");
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 1, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  RETURN_IF_ERROR(Broadcast(*op.Find(Arg::kWeights), "the slope", src));
  return ExpectDims(op, Arg::kDst, src);
}

dnnl::primitive_desc_base Describe(const Signature&, Builder& builder) {
  return dnnl::prelu_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kWeights, DNNL_ARG_WEIGHTS),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const double x = in[Arg::kSrc][at];
  return x > 0 ? x : x * in[Arg::kWeights][at];
}

}  // namespace
}  // namespace prelu_ops

constinit const Family kPrelu = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kDst},
    .broadcasts_second = true,
    .check = prelu_ops::Check,
    .describe = prelu_ops::Describe,
    .formula = prelu_ops::Formula};

}  // namespace primcache::ops
