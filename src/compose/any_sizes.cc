#include "compose/any_sizes.h"

#include <algorithm>

#include "ops/builder.h"
#include "ops/check.h"
#include "ops/window.h"
#include "process/exit.h"

namespace primcache::ops {
namespace {

// The strides that GEMM needs of a matrix, or false if it cannot take this one.
bool FitToGemm(const Dims& dims, bool may_transpose, Dims& strides) {
  const int column = dims.size() - 1;
  const int row = column - 1;
  const bool by_rows = dims[column] == 1 || strides[column] == 1;
  const int inner = by_rows ? column : row;
  const int outer = by_rows ? row : column;
  if (!by_rows && (!may_transpose || (dims[row] > 1 && strides[row] != 1)))
    return false;
  strides[inner] = 1;
  if (dims[outer] == 1) strides[outer] = dims[inner];
  return strides[outer] >= dims[inner];
}

}  // namespace

std::optional<AnySizes> AnySizes::Of(const Signature& op) {
  const bool inner_product = op.kind == OpKind::kInnerProduct;
  if (op.kind != OpKind::kMatmul &&
      !(inner_product && op.Find(Arg::kSrc)->dims.size() == 2))
    return std::nullopt;
  AnySizes any = {op, {}};
  any.pattern.kind = OpKind::kMatmul;
  const Dims& dst = op.Find(Arg::kDst)->dims;
  const int last = dst.size() - 1;
  any.arguments.reserve(op.operands.size());
  for (Operand& operand : any.pattern.operands) {
    TensorDesc& desc = operand.desc;
    if (desc.type != DataType::kF32 || operand.registered ||
        operand.arg > Arg::kDst || IsBlocked(desc) || OverlapsItself(desc))
      return std::nullopt;
    const bool bias = operand.arg == Arg::kBias;
    if (bias) ExpandRank(desc, dst.size());
    Dims strides = StridesOf(desc);
    if (inner_product && operand.arg == Arg::kWeights) {
      desc.dims = {desc.dims[1], desc.dims[0]};
      strides = {strides[1], strides[0]};
    }
    if ((bias && (desc.dims[last] != dst[last] ||
                  ElementCount(desc.dims) != dst[last])) ||
        !FitToGemm(desc.dims, operand.arg <= Arg::kWeights, strides))
      return std::nullopt;
    constexpr int kIds[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS,
                            DNNL_ARG_DST};
    any.arguments.emplace_back(
        kIds[static_cast<int>(operand.arg)],
        dnnl::memory::desc(Native(desc.dims), dnnl::memory::data_type::f32,
                           Native(strides)));
    Dims open = Repeat(dst.size(), 0);
    open[strides[last] == 1 ? last : last - 1] = 1;
    desc.layout = Layout::Strided(open);
    // A batch dim that broadcasts stays 1.
    for (int dim = 0; dim <= last; ++dim)
      desc.dims[dim] =
          desc.dims[dim] == 1 && dim < (bias ? last : last - 1) ? 1 : 0;
  }
  return any;
}

absl::StatusOr<Plan> AnySizes::Compile(const Signature& pattern,
                                       const Target& target) {
  RETURN_IF_ERROR(process::MayCompile());
  const auto open = [](const Dims& values) {
    dnnl::memory::dims native = Native(values);
    std::ranges::replace(native, 0, DNNL_RUNTIME_DIM_VAL);
    return native;
  };
  const auto desc = [&](Arg arg) {
    const TensorDesc* found = pattern.Find(arg);
    if (found == nullptr) return dnnl::memory::desc();
    return dnnl::memory::desc(open(found->dims), dnnl::memory::data_type::f32,
                              open(found->layout.strides()));
  };
  Builder builder(pattern, target.engine->native(), target.math);
  const dnnl::matmul::primitive_desc descriptor(
      target.engine->native(), desc(Arg::kSrc), desc(Arg::kWeights),
      desc(Arg::kBias), desc(Arg::kDst), builder.Attributes(),
      /*allow_empty=*/true);
  if (!descriptor || IsReference(descriptor.impl_info_str()))
    return absl::UnimplementedError("oneDNN has no fast matmul for any sizes");
  Plan plan = CompileCustom(descriptor, target);
  plan.key = "any sizes of " + ToString(pattern);
  return plan;
}

absl::StatusOr<Plan> AnySizes::CompileFor(const Signature& op,
                                          const Target& target) {
  const std::optional<AnySizes> any = Of(op);
  if (!any) return absl::UnimplementedError("GEMM cannot take these tensors");
  ASSIGN_OR_RETURN(Plan plan, Compile(any->pattern, target));
  plan.signature = op;
  for (const auto& [id, desc] : any->arguments) {
    const auto index = static_cast<int>(plan.memories.size());
    plan.memories.push_back({.desc = desc, .operand = index});
    plan.steps[0].arguments.emplace_back(id, index);
  }
  return plan;
}

}  // namespace primcache::ops
