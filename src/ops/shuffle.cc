#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace shuffle_ops {
namespace {

absl::Status Check(Signature& op) {
  const Dims& src = op.Find(Arg::kSrc)->dims;
  RETURN_IF_ERROR(ResolveAxis(op, src.size()));
  if (op.groups < 1 || src[static_cast<int>(op.axis)] % op.groups != 0) {
    return Invalid(Shape(op, Arg::kSrc), ", whose dim ", op.axis, " is not ",
                   op.groups, " groups");
  }
  return ExpectDims(op, Arg::kDst, src);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  const int axis = static_cast<int>(op.axis);
  return dnnl::shuffle_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), axis,
      static_cast<int>(op.Find(Arg::kSrc)->dims[axis] / op.groups),
      builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Values::Tensor& src = in[Arg::kSrc];
  const int axis = static_cast<int>(in.op().axis);
  const int64_t groups = in.op().groups;
  Index from = at;
  from[axis] =
      at[axis] % groups * (src.dims()[axis] / groups) + at[axis] / groups;
  return src[from];
}

}  // namespace
}  // namespace shuffle_ops

constinit const Family kShuffle = {.required = {Arg::kSrc, Arg::kDst},
                                   .fields = {Field::kAxis, Field::kGroups},
                                   .check = shuffle_ops::Check,
                                   .describe = shuffle_ops::Describe,
                                   .formula = shuffle_ops::Formula};

}  // namespace primcache::ops
