#include "absl/strings/match.h"
#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace primcache::ops {
namespace convolution_ops {
namespace {

// Leaves the weights as oneDNN takes them, with a dim for the groups if there
// are several, and returns the number of output channels.
absl::StatusOr<int64_t> CheckChannels(Signature& op) {
  const Dims& src = op.Find(Arg::kSrc)->dims;
  TensorDesc& weights = *op.Find(Arg::kWeights);
  RETURN_IF_ERROR(ExpectRank(op, Arg::kWeights, src.size(), src.size() + 1));
  const bool split = weights.dims.size() > src.size();
  const int64_t outputs = weights.dims[0] * (split ? weights.dims[1] : 1);
  if (op.groups < 1 || op.groups > kMaxDim || outputs % op.groups != 0 ||
      (split && weights.dims[0] != op.groups)) {
    return Invalid(Shape(op, Arg::kWeights), ", which is not ", op.groups,
                   " groups");
  }
  if (weights.dims[split ? 2 : 1] * op.groups != src[1]) {
    return Invalid(Shape(op, Arg::kSrc), " but ", Shape(op, Arg::kWeights),
                   " with groups = ", op.groups,
                   "; the input channels must match");
  }
  if (!split && op.groups > 1) {
    if (IsBlocked(weights)) {
      return Invalid("blocked weights in groups need the groups as dim 0");
    }
    SplitFirstDim(weights, op.groups);
  }
  return outputs;
}

template <auto kPlaces>
absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 3, 5));
  const Dims& src = op.Find(Arg::kSrc)->dims;
  const int spatial = src.size() - 2;
  RETURN_IF_ERROR(ResolveWindow(op, spatial));
  ASSIGN_OR_RETURN(const int64_t outputs, CheckChannels(op));
  ASSIGN_OR_RETURN(const Dims places,
                   kPlaces(op, Spatial(src, spatial),
                           Spatial(op.Find(Arg::kWeights)->dims, spatial)));
  RETURN_IF_ERROR(ExpectDims(op, Arg::kBias, {outputs}));
  RETURN_IF_ERROR(ExpectWindowedDst(op, Join({src[0], outputs}, places)));
  return CheckDynamicInt8(op);
}

// With nothing to read, the result is that of a 1x1 convolution over zeros.
dnnl::primitive_desc_base DescribeOverZeros(const Signature& op,
                                            Builder& builder) {
  const Dims& dst = op.Find(Arg::kDst)->dims;
  const int spatial = dst.size() - 2;
  const Dims ones = Repeat(spatial, 1);
  const dnnl::memory::desc src =
      builder.BindZeros(op.Find(Arg::kSrc)->type, DNNL_ARG_SRC,
                        Join({dst[0], 1}, Spatial(dst, spatial)));
  const dnnl::memory::desc weights = builder.BindZeros(
      op.Find(Arg::kWeights)->type, DNNL_ARG_WEIGHTS, Join({dst[1], 1}, ones));
  return dnnl::convolution_forward::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference,
      dnnl::algorithm::convolution_direct, src, weights,
      builder.Bind(Arg::kBias, DNNL_ARG_BIAS),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), Native(ones), Native(ones, -1),
      Native(ones, -1), builder.Attributes());
}

template <typename Primitive, dnnl::algorithm kAlgorithm>
dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  if (ElementCount(op.Find(Arg::kSrc)->dims) == 0) {
    return DescribeOverZeros(op, builder);
  }
  return typename Primitive::primitive_desc(
      builder.engine(), dnnl::prop_kind::forward_inference, kAlgorithm,
      builder.Bind(Arg::kSrc, DNNL_ARG_SRC),
      builder.Bind(Arg::kWeights, DNNL_ARG_WEIGHTS),
      builder.Bind(Arg::kBias, DNNL_ARG_BIAS),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), Native(op.strides),
      Native(op.dilations, -1), Native(op.pad_begin), Native(op.pad_end),
      builder.Attributes());
}

template <bool kTransposed>
double Formula(Values& in, Arg /*output*/, const Index& at) {
  const Signature& op = in.op();
  const Values::Tensor& src = in[Arg::kSrc];
  const Values::Tensor& weights = in[Arg::kWeights];
  double sum = in.Term(in.Or(Arg::kBias, {at[1]}, 0));
  if (ElementCount(src.dims()) == 0) return sum;
  // 1 if the weights have a dim for the groups.
  const int split = weights.dims().size() - at.size();
  const int64_t outputs = weights.dims()[split];
  const int64_t inputs = weights.dims()[split + 1];
  Index tap = Repeat(weights.dims().size(), 0);
  tap[0] = at[1] / outputs;
  tap[split] = at[1] % outputs;
  do {
    Index pixel = at;
    bool inside = true;
    for (int i = 0, dim = 2; dim < at.size(); ++i, ++dim) {
      const int64_t shift =
          tap[split + dim] * op.dilations[i] - op.pad_begin[i];
      pixel[dim] = kTransposed ? (at[dim] - shift) / op.strides[i]
                               : at[dim] * op.strides[i] + shift;
      inside = inside && pixel[dim] >= 0 && pixel[dim] < src.dims()[dim] &&
               (!kTransposed || (at[dim] - shift) % op.strides[i] == 0);
    }
    pixel[1] = at[1] / outputs * inputs;
    if (inside) sum += in.Dot(src, pixel, 1, weights, tap, split + 1, inputs);
  } while (Advance(tap, weights.dims(), split + 2));
  return sum;
}

template <auto kPlaces>
void Refit(Signature& op) {
  Dims& src = op.Find(Arg::kSrc)->dims;
  const Dims& weights = op.Find(Arg::kWeights)->dims;
  const int spatial = src.size() - 2;
  const int split = weights.size() - src.size();
  op.groups = split == 1 ? weights[0] : 1;
  src[1] = op.groups * weights[split + 1];
  const int64_t outputs = op.groups * weights[split];
  if (TensorDesc* bias = op.Find(Arg::kBias)) bias->dims = {outputs};
  op.Find(Arg::kDst)->dims =
      Join({src[0], outputs},
           kPlaces(op, Spatial(src, spatial), Spatial(weights, spatial))
               .value_or(Dims()));
}

constexpr EnumSet<Field> kFields = {Field::kGroups,    Field::kStrides,
                                    Field::kDilations, Field::kPadBegin,
                                    Field::kPadEnd,    Field::kMath};

// A deconvolution's kernels miss a gap between the items of a batch.
Trust TrustsNoGaps(const Signature& /*op*/, const Operand& operand) {
  return operand.desc.layout.kind() == Layout::Kind::kStrided
             ? Trust::kPlainOrChosen
             : Trust::kAnyLayout;
}

bool Distrusts(const Signature& op, const dnnl::primitive_desc_base& kernel) {
  const std::string_view name = kernel.impl_info_str();
  // Before AVX2, the depthwise kernel crashes if it must add to a last block of
  // channels that is not whole.
  const TensorDesc& dst = *op.Find(Arg::kDst);
  if ((name == "jit_dw:sse41" || name == "jit_dw:avx") && Accumulates(op) &&
      dst.dims[1] % 8 != 0)
    return true;
  // AMX kernels crash on floats of two types.
  if (const DataType src = op.Find(Arg::kSrc)->type;
      absl::StrContains(name, "amx") && IsFloat(src) &&
      src != op.Find(Arg::kWeights)->type)
    return true;
  // Over s8, some kernels correct for their shift of 128 wrongly where a stride
  // is long and the filter overlaps itself.
  if (op.kind == OpKind::kDeconvolution && !IsReference(name) &&
      op.Find(Arg::kSrc)->type == DataType::kS8 &&
      std::ranges::max(op.strides) > 2)
    return true;
  // The int8 GEMM takes both images for channels-last if one of them looks it.
  const auto either = [](auto test) {
    return test(Arg::kSrc) || test(Arg::kDst);
  };
  return absl::StrContains(name, "gemm_s8") && either([&](Arg arg) {
           return IsOnePixel(op, arg) || op.Find(arg)->dims[1] == 1;
         }) &&
         either([&](Arg arg) {
           return op.Find(arg)->layout != Layout::Any() &&
                  !IsChannelsLast(*op.Find(arg));
         });
}

}  // namespace
}  // namespace convolution_ops

constinit const Family kConvolution = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kDst},
    .optional = kBiasAndQuantization,
    .fields = convolution_ops::kFields | EnumSet{Field::kAlgorithm},
    .post_ops = true,
    .compute_bound = true,
    .check = convolution_ops::Check<SlideWindow>,
    .describe = convolution_ops::Describe<dnnl::convolution_forward,
                                          dnnl::algorithm::convolution_direct>,
    .formula = convolution_ops::Formula<false>,
    .refit = convolution_ops::Refit<SlideWindow>,
    .distrusts = convolution_ops::Distrusts};

constinit const Family kDeconvolution = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kDst},
    .optional = kBiasAndQuantization,
    .fields = convolution_ops::kFields,
    .post_ops = true,
    .compute_bound = true,
    .check = convolution_ops::Check<SpreadWindow>,
    .describe =
        convolution_ops::Describe<dnnl::deconvolution_forward,
                                  dnnl::algorithm::deconvolution_direct>,
    .formula = convolution_ops::Formula<true>,
    .refit = convolution_ops::Refit<SpreadWindow>,
    .trusts_layout = convolution_ops::TrustsNoGaps,
    .distrusts = convolution_ops::Distrusts};

}  // namespace primcache::ops
