#include <algorithm>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"

namespace primcache::ops {
namespace matmul_ops {
namespace {

absl::Status Check(Signature& op) {
  RETURN_IF_ERROR(ExpectRank(op, Arg::kSrc, 2, kMaxRank));
  RETURN_IF_ERROR(ExpectRank(op, Arg::kWeights, 2, kMaxRank));
  TensorDesc src = *op.Find(Arg::kSrc);
  TensorDesc weights = *op.Find(Arg::kWeights);
  const int rank = std::max(src.dims.size(), weights.dims.size());
  ExpandRank(src, rank);
  ExpandRank(weights, rank);
  const auto mismatch = [&](std::string_view rule) {
    return Invalid(Shape(op, Arg::kSrc), " but ", Shape(op, Arg::kWeights),
                   "; ", rule);
  };
  if (src.dims[rank - 1] != weights.dims[rank - 2]) {
    return mismatch("the inner sizes must match");
  }
  Dims dst = src.dims;
  dst[rank - 1] = weights.dims[rank - 1];
  for (int i = 0; i < rank - 2; ++i) {
    if (dst[i] == 1) dst[i] = weights.dims[i];
    if (weights.dims[i] != 1 && weights.dims[i] != dst[i]) {
      return mismatch("batch sizes must match or be 1");
    }
  }
  *op.Find(Arg::kSrc) = src;
  *op.Find(Arg::kWeights) = weights;
  RETURN_IF_ERROR(ExpectDims(op, Arg::kDst, dst));
  if (TensorDesc* bias = op.Find(Arg::kBias))
    RETURN_IF_ERROR(Broadcast(*bias, "bias", dst));
  return CheckDynamicInt8(op);
}

dnnl::primitive_desc_base Describe(const Signature& op, Builder& builder) {
  Dims src_dims = op.Find(Arg::kSrc)->dims;
  Dims weights_dims = op.Find(Arg::kWeights)->dims;
  const int rank = src_dims.size();
  dnnl::memory::desc src;
  dnnl::memory::desc weights;
  if (src_dims[rank - 1] == 0) {
    src_dims[rank - 1] = weights_dims[rank - 2] = 1;
    src = builder.BindZeros(op.Find(Arg::kSrc)->type, DNNL_ARG_SRC, src_dims);
    weights = builder.BindZeros(op.Find(Arg::kWeights)->type, DNNL_ARG_WEIGHTS,
                                weights_dims);
  } else {
    src = builder.Bind(Arg::kSrc, DNNL_ARG_SRC);
    weights = builder.Bind(Arg::kWeights, DNNL_ARG_WEIGHTS);
  }
  return dnnl::matmul::primitive_desc(
      builder.engine(), src, weights, builder.Bind(Arg::kBias, DNNL_ARG_BIAS),
      builder.Bind(Arg::kDst, DNNL_ARG_DST), builder.Attributes());
}

double Formula(Values& in, Arg /*output*/, const Index& at) {
  const int last = at.size() - 1;
  Index row = at;
  Index column = at;
  row[last] = column[last - 1] = 0;
  return in.Term(in.Or(Arg::kBias, at, 0)) +
         in.Dot(in[Arg::kSrc], row, last, in[Arg::kWeights], column, last - 1,
                in[Arg::kSrc].dims()[last]);
}

Trust TrustsLayout(const Signature& op, const Operand& operand) {
  if (operand.arg != Arg::kDst) return Trust::kAnyLayout;
  const Dims& dims = operand.desc.dims;
  // An int8 kernel takes a single column to be dense.
  return dims[dims.size() - 1] == 1 && !IsFloat(op.Find(Arg::kSrc)->type)
             ? Trust::kPlainOrChosen
             : Trust::kAnyLayout;
}

bool Distrusts(const Signature& op, const dnnl::primitive_desc_base& kernel) {
  if (IsReference(kernel.impl_info_str())) return false;
  const TensorDesc& src = *op.Find(Arg::kSrc);
  if (!PRIMCACHE_ONEDNN_AT_LEAST(3, 13) && src.dims[src.dims.size() - 1] == 1 &&
      op.Find(Arg::kPostOp) != nullptr)
    return true;
  // It loses the half of a byte that is left over.
  const TensorDesc& weights = *op.Find(Arg::kWeights);
  if (BitWidth(weights.type) == 4 && ElementCount(weights.dims) % 2 != 0)
    return true;
  // For these it has an AVX-512 instruction, on any CPU.
  constexpr auto kAvx512 = static_cast<unsigned>(dnnl::cpu_isa::avx512_core);
  const TensorDesc* points = op.Find(Arg::kWeightsZeroPoint);
  return IsFloat(src.type) && points != nullptr &&
         points->type == DataType::kS32 && ElementCount(points->dims) > 1 &&
         (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAvx512) !=
             kAvx512;
}

}  // namespace
}  // namespace matmul_ops

constinit const Family kMatmul = {
    .required = {Arg::kSrc, Arg::kWeights, Arg::kDst},
    .optional = kBiasAndQuantization,
    .fields = {Field::kAlgorithm, Field::kMath},
    .post_ops = true,
    .compute_bound = true,
    .check = matmul_ops::Check,
    .describe = matmul_ops::Describe,
    .formula = matmul_ops::Formula,
    .trusts_layout = matmul_ops::TrustsLayout,
    .distrusts = matmul_ops::Distrusts};

}  // namespace primcache::ops
