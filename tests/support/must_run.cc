#include "support/must_run.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/match.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::test {
namespace {

using enum DataType;

template <typename T>
bool IsAmong(T value, std::initializer_list<T> list) {
  return std::ranges::count(list, value) > 0;
}

bool Has(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

bool MustRun(const Signature& op) {
  const DataType src = op.Find(Arg::kSrc)->type;
  const DataType dst = op.Find(Arg::kDst)->type;
  const bool product =
      op.Find(Arg::kWeights) != nullptr && op.kind != OpKind::kPrelu;
  const bool int8 = IsAmong(src, {kU8, kS8});
  const auto is_usual = [&](const Operand& operand) {
    const DataType type = operand.desc.type;
    const bool single = std::ranges::max(operand.desc.dims) == 1;
    switch (operand.arg) {
      case Arg::kSrc:
        return type == src;
      case Arg::kDst:
        return true;
      case Arg::kWeights:
        if (op.kind == OpKind::kMatmul && src == kF32 &&
            IsAmong(type, {kS8, kU8, kF16, kBf16}))
          return true;
        return type == (product && int8 ? kS8 : src);
      case Arg::kSrcScale:
      case Arg::kWeightsScale:
      case Arg::kDstScale:
        return single && type == kF32 && (int8 || op.kind == OpKind::kReorder);
      case Arg::kSrcZeroPoint:
      case Arg::kDstZeroPoint:
        return single && type == kS32 && int8 &&
               IsAmong(op.kind, {OpKind::kMatmul, OpKind::kConvolution});
      default:
        return type == kF32 && operand.arg != Arg::kWeightsZeroPoint;
    }
  };
  if (!std::ranges::all_of(op.operands, is_usual)) return false;
  if (op.kind == OpKind::kReorder) return src == kF32 || dst == kF32;
  if (int8 && product) return IsAmong(dst, {kF32, kS32, kS8, kU8});
  if (int8)
    return dst == src && IsAmong(op.kind, {OpKind::kPooling, OpKind::kBinary,
                                           OpKind::kEltwise, OpKind::kSoftmax,
                                           OpKind::kConcat});
  return dst == src && ComputesIn(src);
}

}  // namespace

bool ComputesIn(DataType type) {
  if (type == kBf16) return Has(dnnl::cpu_isa::avx512_core);
  return type == kF32 || (type == kF16 && Has(dnnl::cpu_isa::avx512_core_fp16));
}

testing::AssertionResult MayBeRefused(const absl::Status& status) {
  const std::string_view message = status.message();
  bool allowed = false;
  if (absl::IsInvalidArgument(status)) {
    for (const char* limit :
         {"oneDNN would apply wrongly", "takes no dst_scale",
          "takes no kAccumulate", "the only post-op",
          "must be a float, as src is", "a scale for both sources",
          "need the groups as dim 0", "each size must be 1 or the same"})
      allowed = allowed || absl::StrContains(message, limit);
  } else if (absl::IsUnimplemented(status) &&
             absl::StrContains(message, "has no kernel")) {
    const size_t start = message.find('(') + 1;
    // An older oneDNN promises less.
    allowed = DNNL_VERSION_MINOR < 9 ||
              !MustRun(ParseSignature(
                           message.substr(start, message.find(')') - start))
                           .value());
  }
  return testing::AssertionResult(allowed) << "refused: " << status;
}

}  // namespace primcache::test
