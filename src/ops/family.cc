#include "ops/family.h"

#include <iterator>

namespace primcache::ops {

const Family* FamilyOf(OpKind kind) {
  // In the order of OpKind.
  static constexpr const Family* kFamilies[] = {nullptr,
                                                &kMatmul,
                                                &kInnerProduct,
                                                &kConvolution,
                                                &kEltwise,
                                                &kSoftmax,
                                                &kReorder,
                                                &kDeconvolution,
                                                &kPooling,
                                                &kBatchNormalization,
                                                &kLayerNormalization,
                                                &kGroupNormalization,
                                                &kBinary,
                                                &kSum,
                                                &kConcat,
                                                &kReduction,
                                                &kResampling,
                                                &kPrelu,
                                                &kLrn,
                                                &kShuffle,
                                                &kRnn,
                                                &kAttention};
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kFamilies) ? kFamilies[index] : nullptr;
}

bool IsBroadcast(const Signature& op, const Operand& operand) {
  return operand.arg == Arg::kPostOp ||
         (FamilyOf(op.kind)->broadcasts_second && &operand == &op.operands[1]);
}

}  // namespace primcache::ops
