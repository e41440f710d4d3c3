#include "plan/any_rows.h"

#include <algorithm>

#include "device/guard.h"
#include "ops/builder.h"
#include "ops/check.h"
#include "ops/native.h"
#include "plan/choice.h"
#include "process/exit.h"
#include "signature/errors.h"
#include "signature/layout.h"

namespace primcache::ops {
namespace {

// As a matrix, if every dim but the last two has size 1 and it is dense.
std::optional<TensorDesc> AsWeights(const TensorDesc& desc, bool transpose) {
  const int rank = desc.dims.size();
  const int64_t rows = desc.dims[rank - 2];
  const int64_t columns = desc.dims[rank - 1];
  if (ElementCount(desc.dims) != rows * columns || (transpose && rank != 2))
    return std::nullopt;
  const bool plain = desc.layout == Layout();
  if (!plain && (IsBlocked(desc) || StridesOf(desc)[rank - 2] != 1 ||
                 StridesOf(desc)[rank - 1] != rows))
    return std::nullopt;
  return TensorDesc{desc.type,
                    transpose ? Dims{columns, rows} : Dims{rows, columns},
                    plain != transpose ? Layout() : Layout::Tag("ba")};
}

dnnl::memory::desc WithRows(const Operand& operand, int64_t rows) {
  if (operand.arg != Arg::kSrc && operand.arg != Arg::kDst)
    return Native(operand.desc);
  return {{rows, operand.desc.dims[1]},
          Native(operand.desc.type),
          dnnl::memory::format_tag::ab};
}

int ArgumentId(Arg arg) {
  if (arg == Arg::kSrc) return DNNL_ARG_SRC;
  if (arg == Arg::kWeights) return DNNL_ARG_WEIGHTS;
  return arg == Arg::kBias ? DNNL_ARG_BIAS : DNNL_ARG_DST;
}

}  // namespace

std::optional<AnyRows> AnyRows::Of(const Signature& op) {
  if (op.kind != OpKind::kMatmul && op.kind != OpKind::kInnerProduct)
    return std::nullopt;
  const Dims& dst = op.Find(Arg::kDst)->dims;
  const int64_t columns = dst[dst.size() - 1];
  if (ElementCount(dst) == 0) return std::nullopt;
  AnyRows any = {op, ElementCount(dst) / columns};
  any.matmul.kind = OpKind::kMatmul;
  for (Operand& operand : any.matmul.operands) {
    TensorDesc& desc = operand.desc;
    const int64_t last = desc.dims[desc.dims.size() - 1];
    // Sizes of 1 are where oneDNN's kernels misread layouts.
    if (!IsFloat(desc.type) || last < 2) return std::nullopt;
    operand.registered = false;
    if (operand.arg == Arg::kWeights) {
      const std::optional<TensorDesc> weights =
          AsWeights(desc, op.kind == OpKind::kInnerProduct);
      if (!weights) return std::nullopt;
      desc = *weights;
      continue;
    }
    const bool has_rows = operand.arg == Arg::kSrc || operand.arg == Arg::kDst;
    if ((!has_rows && operand.arg != Arg::kBias) || desc.layout != Layout() ||
        ElementCount(desc.dims) != last * (has_rows ? any.rows : 1))
      return std::nullopt;
    desc.dims = {1, last};
  }
  return any;
}

absl::StatusOr<Plan> AnyRows::Compile(const Target& target) const {
  RETURN_IF_ERROR(process::MayCompile());
  const auto desc = [&](Arg arg) {
    const auto found = std::ranges::find(matmul.operands, arg, &Operand::arg);
    return found != matmul.operands.end()
               ? WithRows(*found, DNNL_RUNTIME_DIM_VAL)
               : dnnl::memory::desc();
  };
  Builder builder(matmul, target.engine->native(), target.math);
  const dnnl::matmul::primitive_desc descriptor(
      target.engine->native(), desc(Arg::kSrc), desc(Arg::kWeights),
      desc(Arg::kBias), desc(Arg::kDst), builder.Attributes(),
      /*allow_empty=*/true);
  Plan plan;
  plan.target = target;
  if (descriptor && !IsReference(descriptor.impl_info_str()))
    plan = CompileCustom(descriptor, target);
  plan.key = "any rows of " + ToString(matmul);
  return plan;
}

Plan AnyRows::PlanFor(const Signature& op, const Plan& compiled) const {
  Plan plan = compiled;
  plan.signature = op;
  plan.implementation += " (stand-in)";
  for (int i = 0; i < std::ssize(op.operands); ++i) {
    Plan::Memory memory = {.desc = WithRows(matmul.operands[i], rows),
                           .operand = i};
    if (op.operands[i].registered) {
      memory.source = Plan::Memory::Source::kPacked;
      memory.packing =
          Packing::Of(memory.desc, memory.desc, *plan.target.engine);
    }
    plan.memories.push_back(std::move(memory));
    plan.steps[0].arguments.emplace_back(ArgumentId(op.operands[i].arg), i);
  }
  return plan;
}

}  // namespace primcache::ops
