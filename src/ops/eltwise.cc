#include <algorithm>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace eltwise_ops {
namespace {

absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(CheckEltwiseFunction({op.algorithm, op.alpha, op.beta}));
  return ExpectDims(op, Arg::kDst, op.Find(Arg::kSrc)->dims);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  // oneDNN's eltwise keeps the type, has few functions for integers, and takes
  // binary post-ops only.
  const DataType type = op.Find(Arg::kSrc)->type;
  if (type != op.Find(Arg::kDst)->type ||
      (!IsFloat(type) && op.algorithm != Algorithm::kRelu &&
       op.algorithm != Algorithm::kLinear) ||
      !std::ranges::all_of(op.post_ops, IsBinary, &PostOpDesc::algorithm)) {
    return builder.Chain({{op.algorithm, op.alpha, op.beta}});
  }
  return dnnl::eltwise_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      Native(op.algorithm), builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), op.alpha, op.beta,
      builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Signature& op = in.op();
  if (op.algorithm == Algorithm::kLinear) in.Term(op.beta);
  return Apply({op.algorithm, op.alpha, op.beta}, in[Arg::kSrc][at]);
}

}  // namespace
}  // namespace eltwise_ops

constinit const Family kEltwise = {
    .required = {Arg::kSrc, Arg::kDst},
    .fields = {Field::kAlgorithm, Field::kAlpha, Field::kBeta},
    .post_ops = true,
    .in_place = true,
    .check = eltwise_ops::Check,
    .describe = eltwise_ops::Describe,
    .formula = eltwise_ops::Formula};

}  // namespace primcache::ops
