#include "ops/staging.h"

#include <algorithm>

#include "oneapi/dnnl/dnnl_common.hpp"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/known_traps.h"
#include "ops/window.h"
#include "signature/layout.h"

namespace primcache::ops {
namespace {

using Kind = Layout::Kind;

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

std::optional<Layout> StagedLayout(const Signature& op, const Operand& operand,
                                   Staging staging, bool on_cpu) {
  const TensorDesc& desc = operand.desc;
  if (desc.layout.kind() == Kind::kAny) return std::nullopt;
  const Family& family = *FamilyOf(op.kind);
  const std::optional<Layout> plain = desc.layout.kind() == Kind::kPlain
                                          ? std::nullopt
                                          : std::optional(Layout());
  const bool weights = IsWeights(operand.arg);
  const bool follows_dst = operand.arg == Arg::kDst ||
                           (operand.arg == Arg::kSrc && !family.compute_bound);

  const bool plain_dst = on_cpu && NeedsPlainDst(op);
  if (staging == Staging::kPlain || (follows_dst && plain_dst)) return plain;
  if (IsBroadcast(op, operand) ||
      (!weights && operand.arg != Arg::kSrc && operand.arg != Arg::kDst)) {
    // Kernels read a bias or the like as plain, whatever its descriptor says.
    // Only a residual laid out like dst is worth the risk.
    const TensorDesc& dst = *op.Find(Arg::kDst);
    const bool residual = IsBroadcast(op, operand) &&
                          staging != Staging::kAll && desc.dims == dst.dims &&
                          desc.layout == dst.layout && !plain_dst;
    return residual && desc.layout.kind() != Kind::kStrided ? std::nullopt
                                                            : plain;
  }
  const Trust trust = family.trusts_layout != nullptr
                          ? family.trusts_layout(op, operand)
                          : Trust::kAnyLayout;
  if (trust == Trust::kThisLayout) return std::nullopt;
  if (trust == Trust::kPlainOnly) return plain;
  // Registered weights are packed first, and left as they are only after that.
  const Staging packs = operand.registered ? Staging::kNone : Staging::kWeights;
  if (staging == Staging::kAll ||
      (staging == packs && weights && family.compute_bound)) {
    return Layout::Any();
  }
  // Kernels take 4-bit values to have no gaps. And oneDNN judges density by
  // size, so it can take a tensor that overlaps itself for dense.
  const bool gaps =
      BitWidth(desc.type) < 8 && desc.layout.kind() == Kind::kStrided;
  return trust == Trust::kPlainOrChosen || gaps || OverlapsItself(desc)
             ? plain
             : std::nullopt;
}

}  // namespace

std::optional<TensorDesc> Staged(const Signature& op, const Operand& operand,
                                 Staging staging, bool on_cpu) {
  if (!AvoidsKnownTraps() && staging == Staging::kNone && !operand.registered)
    return std::nullopt;
  if (on_cpu && NeedsFullSize(op, operand)) {
    return TensorDesc{operand.desc.type, op.Find(Arg::kDst)->dims};
  }
  const std::optional<Layout> layout =
      StagedLayout(op, operand, staging, on_cpu);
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
