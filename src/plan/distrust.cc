#include "plan/distrust.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "ops/check.h"
#include "ops/native.h"
#include "plan/choice.h"
#include "plan/staging.h"

namespace primcache::ops {
namespace {

bool HasAvx512() {
  constexpr auto kBits = static_cast<unsigned>(dnnl::cpu_isa::avx512_core);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kBits) ==
         kBits;
}

bool IsOnePixel(const Signature& op, Arg arg) {
  const Dims& dims = op.Find(arg)->dims;
  return ElementCount(dims) == dims[0] * dims[1];
}

bool MisleadsTheCompressedKernel(const Signature& op) {
  if (op.kind != OpKind::kMatmul) return false;
  // It loses the half of a byte that is left over.
  const TensorDesc& weights = *op.Find(Arg::kWeights);
  if (BitWidth(weights.type) == 4 && ElementCount(weights.dims) % 2 != 0)
    return true;
  // For these it has an AVX-512 instruction, on any CPU.
  const TensorDesc* points = op.Find(Arg::kWeightsZeroPoint);
  return IsFloat(op.Find(Arg::kSrc)->type) && points != nullptr &&
         points->type == DataType::kS32 && ElementCount(points->dims) > 1 &&
         !HasAvx512();
}

bool NeedsReferenceKernel(const Signature& op) {
  // A binary kernel steps through dst to suit its second source, and then loses
  // its place in a post-op's operand that is broadcast another way.
  const auto partly_broadcast = [&](const Operand& operand) {
    return IsBroadcast(op, operand) && ElementCount(operand.desc.dims) > 1 &&
           operand.desc.dims != op.Find(Arg::kDst)->dims;
  };
  if (op.kind == OpKind::kBinary && partly_broadcast(op.operands[1])) {
    return std::ranges::count_if(op.operands, partly_broadcast) > 1;
  }

  // One pixel is as much channels-first as channels-last, and these kernels
  // take it for the one in some steps and for the other in the rest.
  return (op.kind == OpKind::kResampling && IsOnePixel(op, Arg::kDst)) ||
         (op.kind == OpKind::kGroupNormalization && IsOnePixel(op, Arg::kSrc));
}

// The binary kernel, which other ops borrow, finds only the first such operand.
bool HasTwoOperandsAlongTheLastDim(const Signature& op) {
  return std::ranges::count_if(op.operands, [](const Operand& operand) {
           const Dims& dims = operand.desc.dims;
           return operand.arg == Arg::kPostOp && dims.size() >= 3 &&
                  ElementCount(dims) > 1 &&
                  ElementCount(dims) == dims[dims.size() - 1];
         }) > 1;
}

// Each was found on an older oneDNN, and not on the one that it names.
bool WasWrong(const Signature& op, bool reference) {
  if (PRIMCACHE_ONEDNN_AT_LEAST(3, 13)) return false;
  if (op.kind == OpKind::kMatmul) {
    const Dims& src = op.Find(Arg::kSrc)->dims;
    return !reference && src[src.size() - 1] == 1 &&
           op.Find(Arg::kPostOp) != nullptr;
  }
  if (PRIMCACHE_ONEDNN_AT_LEAST(3, 6)) return false;
  if (op.kind == OpKind::kSoftmax)
    return !op.post_ops.empty() ||
           (!reference && op.Find(Arg::kDstScale) != nullptr);
  if (reference) return op.kind == OpKind::kResampling && Accumulates(op);
  return op.kind == OpKind::kReorder &&
         op.Find(Arg::kDstZeroPoint) != nullptr &&
         op.Find(Arg::kDst)->layout.kind() == Layout::Kind::kStrided;
}

}  // namespace

bool Distrusts(const Signature& op, std::string_view implementation) {
  if (known_traps_are_ignored) return false;
  // It takes both images for channels-last if one of them looks it.
  if ((op.kind == OpKind::kConvolution || op.kind == OpKind::kDeconvolution) &&
      absl::StrContains(implementation, "gemm_s8")) {
    constexpr std::array kImages = {Arg::kSrc, Arg::kDst};
    return std::ranges::any_of(kImages,
                               [&](Arg arg) {
                                 return IsOnePixel(op, arg) ||
                                        op.Find(arg)->dims[1] == 1;
                               }) &&
           !std::ranges::all_of(kImages, [&](Arg arg) {
             return op.Find(arg)->layout == Layout::Any() ||
                    IsChannelsLast(*op.Find(arg));
           });
  }
  // It turns a plain image into blocks, and looks for an operand as if that had
  // been turned too.
  if (op.kind == OpKind::kPooling && implementation.starts_with("jit:") &&
      op.Find(Arg::kDst)->layout == Layout() &&
      std::ranges::any_of(op.operands, [](const Operand& operand) {
        return operand.arg == Arg::kPostOp &&
               ElementCount(operand.desc.dims) > 1;
      }))
    return true;
  // It starts from the least value that dst can hold, which src may be below.
  if (op.algorithm == Algorithm::kMaxPool && IsReference(implementation) &&
      !op.post_ops.empty()) {
    const DataType dst = op.Find(Arg::kDst)->type;
    return !IsFloat(dst) && dst != op.Find(Arg::kSrc)->type;
  }
  if (implementation == "jit:uni" && HasTwoOperandsAlongTheLastDim(op))
    return true;
  if (WasWrong(op, IsReference(implementation))) return true;
  return !IsReference(implementation) &&
         (NeedsReferenceKernel(op) || MisleadsTheCompressedKernel(op));
}

}  // namespace primcache::ops
