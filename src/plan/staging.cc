#include "plan/staging.h"

#include <algorithm>

#include "oneapi/dnnl/dnnl_common.hpp"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/native.h"
#include "ops/quantization.h"
#include "ops/window.h"
#include "signature/layout.h"

namespace primcache::ops {
namespace {

using Kind = Layout::Kind;

// The layouts that oneDNN's own tests dwell on, besides the plain one.
bool IsImageLayout(const TensorDesc& desc) {
  if (desc.layout.kind() == Kind::kAny || IsChannelsLast(desc)) return true;
  if (!IsBlocked(desc) || desc.dims.size() < 3) return false;
  const Blocking blocking = BlockingOf(desc);
  return std::ranges::is_sorted(blocking.order) &&
         blocking.blocks.size() == 1 && blocking.blocks[0].dim == 1;
}

// Kernels that walk an Nx(C)x1x1 tensor lose their place in a per-channel
// operand.
bool NeedsFullSize(const Signature& op, const Operand& operand) {
  const Dims& dst = op.Find(Arg::kDst)->dims;
  return IsBroadcast(op, operand) && dst.size() >= 3 && dst[0] > 1 &&
         ElementCount(dst) == dst[0] * dst[1] && operand.desc.dims[0] == 1 &&
         operand.desc.dims[1] > 1;
}

// A kernel finds a post-op operand's element from the address in dst. It gets
// that wrong for other pairs of layout and broadcast than these.
bool FindsItsElements(const TensorDesc& operand, const TensorDesc& dst) {
  const int64_t count = ElementCount(operand.dims);
  const bool residual =
      operand.dims == dst.dims &&
      (operand.layout == dst.layout || dst.layout == Layout::Any());
  return count == 1 ||
         (IsImageLayout(dst) && (count == operand.dims[1] || residual));
}

bool NeedsPlainDst(const Signature& op) {
  return std::ranges::any_of(op.operands, [&](const Operand& operand) {
    return IsBroadcast(op, operand) &&
           (NeedsFullSize(op, operand) ||
            !FindsItsElements(operand.desc, *op.Find(Arg::kDst)));
  });
}

// An inner product over an image flattens src and the weights, and does not
// notice when they flatten differently, even in layouts of its own choosing.
bool FlattensSafely(const Signature& op) {
  const TensorDesc& src = *op.Find(Arg::kSrc);
  return IsChannelsLast(src) && src.layout == op.Find(Arg::kWeights)->layout;
}

// These kernels go by the layout of src and take dst to be the same.
bool NeedsLikeLayouts(const Signature& op) {
  using enum OpKind;
  if (!EnumSet{kResampling, kLayerNormalization, kGroupNormalization}.contains(
          op.kind))
    return false;
  const TensorDesc& src = *op.Find(Arg::kSrc);
  const Layout& dst = op.Find(Arg::kDst)->layout;
  return !IsImageLayout(src) || (dst != src.layout && dst != Layout::Any());
}

std::optional<Layout> StagedLayout(const Signature& op, const Operand& operand,
                                   Staging staging) {
  const TensorDesc& desc = operand.desc;
  if (desc.layout.kind() == Kind::kAny ||
      (op.kind == OpKind::kReorder && !QuantizedArg(operand.arg) &&
       staging != Staging::kPlain)) {
    return std::nullopt;
  }
  const std::optional<Layout> plain = desc.layout.kind() == Kind::kPlain
                                          ? std::nullopt
                                          : std::optional(Layout());
  const bool weights = IsWeights(operand.arg);
  const bool follows_dst =
      operand.arg == Arg::kDst ||
      (operand.arg == Arg::kSrc && !FamilyOf(op.kind)->compute_bound);

  if (staging == Staging::kPlain ||
      (follows_dst && (NeedsPlainDst(op) || NeedsLikeLayouts(op))))
    return plain;
  if (IsBroadcast(op, operand) ||
      (!weights && operand.arg != Arg::kSrc && operand.arg != Arg::kDst)) {
    // Kernels read a bias or the like as plain, whatever its descriptor says.
    // Only a residual laid out like dst is worth the risk.
    const TensorDesc& dst = *op.Find(Arg::kDst);
    const bool residual = IsBroadcast(op, operand) &&
                          staging != Staging::kAll && desc.dims == dst.dims &&
                          desc.layout == dst.layout && !NeedsPlainDst(op);
    return residual && desc.layout.kind() != Kind::kStrided ? std::nullopt
                                                            : plain;
  }
  if (op.kind == OpKind::kRnn && !weights) {
    // It crashes on some others. This one is batch first.
    return desc.layout == Layout::Tag("bac") && std::ranges::min(desc.dims) > 1
               ? std::nullopt
               : plain;
  }
  if (op.kind == OpKind::kInnerProduct && desc.dims.size() > 2) {
    return FlattensSafely(op) ? std::nullopt : plain;
  }
  // Registered weights are packed first, and left as they are only after that.
  const Staging packs = operand.registered ? Staging::kNone : Staging::kWeights;
  if (staging == Staging::kAll ||
      (staging == packs && weights && FamilyOf(op.kind)->compute_bound)) {
    return Layout::Any();
  }
  // Its kernels take 4-bit values to have no gaps.
  if (BitWidth(desc.type) < 8 && desc.layout.kind() == Kind::kStrided)
    return plain;
  // oneDNN judges density by size, so it can take such a tensor for dense.
  if (OverlapsItself(desc)) return plain;
  // An older GEMM takes a permuted row, and then fails to run.
  if (!PRIMCACHE_ONEDNN_AT_LEAST(3, 6) && op.kind == OpKind::kMatmul &&
      operand.arg == Arg::kDst && desc.dims[desc.dims.size() - 2] == 1)
    return plain;
  // An int8 kernel takes a single column to be dense.
  if (op.kind == OpKind::kMatmul && operand.arg == Arg::kDst &&
      desc.dims[desc.dims.size() - 1] == 1 &&
      !IsFloat(op.Find(Arg::kSrc)->type))
    return plain;
  // Its kernels miss a gap between the items of a batch.
  if (op.kind == OpKind::kDeconvolution && desc.layout.kind() == Kind::kStrided)
    return plain;
  return std::nullopt;
}

}  // namespace

constinit bool known_traps_are_ignored = false;

bool IsBroadcast(const Signature& op, const Operand& operand) {
  return operand.arg == Arg::kPostOp ||
         (op.kind == OpKind::kPrelu && operand.arg == Arg::kWeights) ||
         (op.kind == OpKind::kBinary && &operand == &op.operands[1]);
}

std::optional<TensorDesc> Staged(const Signature& op, const Operand& operand,
                                 Staging staging) {
  if (known_traps_are_ignored && staging == Staging::kNone &&
      !operand.registered)
    return std::nullopt;
  if (NeedsFullSize(op, operand)) {
    return TensorDesc{operand.desc.type, op.Find(Arg::kDst)->dims};
  }
  const std::optional<Layout> layout = StagedLayout(op, operand, staging);
  if (!layout) return std::nullopt;
  return TensorDesc{operand.desc.type, operand.desc.dims, *layout};
}

TensorDesc RepeatedRows(const TensorDesc& row, int64_t rows) {
  TensorDesc view = row;
  Dims strides = Repeat(row.dims.size(), 0);
  view.dims[0] = rows;
  if (IsBlocked(row)) {
    // With blocks of other dims in the way, channels are no fixed step apart.
    if (!IsImageLayout(row))
      throw dnnl::error(dnnl_unimplemented,
                        "it cannot repeat this blocked layout");
    strides[1] = 1;
  } else {
    strides[1] = StridesOf(row)[1];
  }
  view.layout = Layout::Strided(UsualStrides(view.dims, strides));
  return view;
}

}  // namespace primcache::ops
