#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace reorder_ops {
namespace {

absl::Status Check(Signature& op) {
  if (op.post_ops.size() > (Accumulates(op) ? 1 : 0)) {
    return Invalid("the only post-op that it takes is one kAccumulate");
  }
  // oneDNN's kernels disagree on whether the scale applies to what dst held.
  if (Accumulates(op) && op.Find(Arg::kDstScale) != nullptr &&
      IsFloat(op.Find(Arg::kDst)->type))
    return Invalid(
        "kAccumulate into a float dst takes no dst_scale; use src_scale");
  return ExpectDims(op, Arg::kDst, op.Find(Arg::kSrc)->dims);
}

dnnl::primitive_desc_base Describe(const Signature&, Builder& builder) {
  return dnnl::reorder::primitive_desc(
      builder.engine(), builder.Bind(Arg::kSrc, DNNL_ARG_SRC), builder.engine(),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  return in[Arg::kSrc][at];
}

Trust TrustsLayout(const Signature& /*op*/, const Operand& /*operand*/) {
  return Trust::kThisLayout;
}

}  // namespace
}  // namespace reorder_ops

constinit const Family kReorder = {.required = {Arg::kSrc, Arg::kDst},
                                   .optional = kActivationQuantization,
                                   .post_ops = true,
                                   .check = reorder_ops::Check,
                                   .describe = reorder_ops::Describe,
                                   .formula = reorder_ops::Formula,
                                   .trusts_layout = reorder_ops::TrustsLayout};

}  // namespace primcache::ops
