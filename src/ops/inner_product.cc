#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace primcache::ops {
namespace inner_product_ops {
namespace {

absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 2, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  const int64_t outputs = op.Find(Arg::kWeights)->dims[0];
  Dims weights = src;
  weights[0] = outputs;
  if (op.Find(Arg::kWeights)->dims != weights) {
    return Invalid(Shape(op, Arg::kSrc), " but ", Shape(op, Arg::kWeights),
                   "; all sizes after the first must match");
  }
  // oneDNN can choose a pair of image layouts that it then reads wrongly.
  for (Operand& operand : op.operands) {
    TensorDesc& desc = operand.desc;
    if (desc.dims.size() > 2 && desc.layout == Layout::Any()) desc.layout = {};
  }
  RETURN_IF_ERROR(ExpectDims(op, Arg::kBias, {outputs}));
  RETURN_IF_ERROR(ExpectDims(op, Arg::kDst, {src[0], outputs}));
  return CheckDynamicInt8(op);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  const Dims& dst = op.Find(Arg::kDst)->dims;
  dnnl::memory::desc src;
  dnnl::memory::desc weights;
  if (ElementCount(op.Find(Arg::kSrc)->dims) == 0) {
    src =
        builder.BindZeros(op.Find(Arg::kSrc)->type, DNNL_ARG_SRC, {dst[0], 1});
    weights = builder.BindZeros(op.Find(Arg::kWeights)->type, DNNL_ARG_WEIGHTS,
                                {dst[1], 1});
  } else {
    src = builder.Bind(Arg::kSrc, DNNL_ARG_SRC);
    weights = builder.Bind(Arg::kWeights, DNNL_ARG_WEIGHTS);
  }
  return dnnl::inner_product_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference, src, weights,
      builder.Bind(Arg::kBias, DNNL_ARG_BIAS),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Values::Tensor& src = in[Arg::kSrc];
  const Values::Tensor& weights = in[Arg::kWeights];
  double sum = in.Term(in.Or(Arg::kBias, {at[1]}, 0));
  if (ElementCount(src.dims()) == 0) return sum;
  Index row = Repeat(src.dims().size(), 0);
  do {
    Index filter = row;
    row[0] = at[0];
    filter[0] = at[1];
    sum += in.Dot(src, row, 1, weights, filter, 1, src.dims()[1]);
  } while (Advance(row, src.dims(), 2));
  return sum;
}

// Over an image it flattens src and the weights, and does not notice when they
// flatten differently, even in layouts of its own choosing.
Trust TrustsLayout(const Signature& op, const Operand& operand) {
  if (operand.desc.dims.size() == 2) return Trust::kAnyLayout;
  const TensorDesc& src = *op.Find(Arg::kSrc);
  return IsChannelsLast(src) && src.layout == op.Find(Arg::kWeights)->layout
             ? Trust::kThisLayout
             : Trust::kPlainOnly;
}

}  // namespace
}  // namespace inner_product_ops

constinit const Family kInnerProduct = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kDst},
    .optional = kBiasAndQuantization,
    .fields = {Field::kAlgorithm, Field::kMath},
    .post_ops = true,
    .compute_bound = true,
    .check = inner_product_ops::Check,
    .describe = inner_product_ops::Describe,
    .formula = inner_product_ops::Formula,
    .trusts_layout = inner_product_ops::TrustsLayout};

}  // namespace primcache::ops
