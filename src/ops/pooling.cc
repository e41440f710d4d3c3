#include <algorithm>
#include <cmath>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/window.h"

namespace primcache::ops {
namespace pooling_ops {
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

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Signature& op = in.op();
  const Values::Tensor& src = in[Arg::kSrc];
  double most = -HUGE_VAL;
  double sum = 0;
  int64_t count = 0;
  Index tap = Repeat(op.kernel.size(), 0);
  do {
    Index pixel = at;
    bool inside = true;
    for (int i = 0, dim = 2; dim < at.size(); ++i, ++dim) {
      pixel[dim] =
          at[dim] * op.strides[i] + tap[i] * op.dilations[i] - op.pad_begin[i];
      inside = inside && pixel[dim] >= 0 && pixel[dim] < src.dims()[dim];
    }
    if (inside || op.algorithm == Algorithm::kAveragePoolWithPadding) ++count;
    if (!inside) continue;
    const double x = src[pixel];
    most = Apply(Algorithm::kMax, most, x);
    sum += x;
    if (op.algorithm != Algorithm::kMaxPool)
      in.Term(x / static_cast<double>(count));
  } while (Advance(tap, op.kernel));
  return op.algorithm == Algorithm::kMaxPool ? most
                                             : sum / static_cast<double>(count);
}

void Refit(Signature& op) {
  const Dims& src = op.Find(Arg::kSrc)->dims;
  // A window over the whole image shrinks with it.
  for (int i = 0; i < op.kernel.size(); ++i)
    op.kernel[i] =
        std::min(op.kernel[i], src[i + 2] + op.pad_begin[i] + op.pad_end[i]);
  op.Find(Arg::kDst)->dims = Join(
      {src[0], src[1]}, SlideWindow(op, Spatial(src, src.size() - 2), op.kernel)
                            .value_or(Dims()));
}

bool Distrusts(const Signature& op, const dnnl::primitive_desc_base& kernel) {
  const std::string_view name = kernel.impl_info_str();
  const TensorDesc& dst = *op.Find(Arg::kDst);
  // It starts from the least value that dst can hold, which src may be below.
  if (IsReference(name)) {
    return op.algorithm == Algorithm::kMaxPool && !op.post_ops.empty() &&
           !IsFloat(dst.type) && dst.type != op.Find(Arg::kSrc)->type;
  }
  // It turns a plain image into blocks, and looks for an operand as if that had
  // been turned too.
  return name.starts_with("jit:") && dst.layout == Layout() &&
         std::ranges::any_of(op.operands, [](const Operand& operand) {
           return operand.arg == Arg::kPostOp &&
                  ElementCount(operand.desc.dims) > 1;
         });
}

}  // namespace
}  // namespace pooling_ops

constinit const Family kPooling = {
    .required = {Arg::kSrc, Arg::kDst},
    .fields = {Field::kAlgorithm, Field::kKernel, Field::kStrides,
               Field::kDilations, Field::kPadBegin, Field::kPadEnd},
    .post_ops = true,
    .check = pooling_ops::Check,
    .describe = pooling_ops::Describe,
    .formula = pooling_ops::Formula,
    .refit = pooling_ops::Refit,
    .distrusts = pooling_ops::Distrusts};

}  // namespace primcache::ops
