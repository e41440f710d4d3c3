#include "ops/quantization.h"

#include <algorithm>
#include <cmath>
#include "ops/check.h"
#include "ops/family.h"
#include "ops/native.h"
#include "ops/window.h"

namespace primcache::ops {
namespace {

// A plain list for the weights has a value for each output channel.
Dims PerOutputChannel(const Signature& op) {
  const Dims& weights = op.Find(Arg::kWeights)->dims;
  const int rank = weights.size();
  Dims dims = Repeat(rank, 1);
  if (op.kind == OpKind::kMatmul) {
    dims[rank - 1] = weights[rank - 1];
    return dims;
  }
  dims[0] = weights[0];
  if (rank > op.Find(Arg::kSrc)->dims.size()) dims[1] = weights[1];
  return dims;
}

// Whether the dims that `dims` varies in are next to each other.
bool VariesInOneRun(const Dims& dims) {
  int runs = 0;
  for (int i = 0; i < dims.size(); ++i)
    runs += dims[i] != 1 && (i == 0 || dims[i - 1] == 1) ? 1 : 0;
  return runs <= 1;
}

// What a parameter of this shape and type must be instead, or null. oneDNN
// takes all of these, and then reads their first element only, or reads them as
// another type.
const char* Unhonoured(const Signature& op, const Operand& parameter) {
  const Dims& dims = parameter.desc.dims;
  const Arg target_arg = *QuantizedArg(parameter.arg);
  const Dims& target = op.Find(target_arg)->dims;
  const bool single = ElementCount(dims) == 1;
  const bool matmul = op.kind == OpKind::kMatmul;
  if (IsScale(parameter.arg) && parameter.desc.type != DataType::kF32 &&
      (!matmul || target_arg == Arg::kDst))
    return "f32";
  if (parameter.arg == Arg::kSrcZeroPoint && matmul &&
      IsFloat(op.Find(Arg::kSrc)->type))
    return "left out for a float src";
  if (single) return nullptr;
  if (op.kind == OpKind::kReorder) {
    if (!IsScale(parameter.arg)) return "one value";
    return VariesInOneRun(dims) ? nullptr
                                : "alike in all but some neighbouring dims";
  }
  if (parameter.arg == Arg::kDstScale || op.kind == OpKind::kBinary)
    return "one value";
  if (!matmul) return nullptr;
  const int64_t rows = dims[dims.size() - 2];
  const int64_t columns = dims[dims.size() - 1];
  const int64_t all_rows = target[dims.size() - 2];
  if (target_arg != Arg::kWeights)
    return rows == 1 || rows == all_rows ? nullptr : "without groups of rows";
  const bool usual = ElementCount(dims) == rows * columns &&
                     columns == target[dims.size() - 1] &&
                     (rows == 1 || rows < all_rows);
  return usual ? nullptr
               : "one value, [1, N] or [K / group, N], for the whole batch";
}

absl::Status CheckHonoured(const Signature& op, const Operand& parameter) {
  const char* const instead = Unhonoured(op, parameter);
  if (instead == nullptr) return absl::OkStatus();
  return Invalid(Name(parameter.arg), " is ", ToString(parameter.desc),
                 ", which oneDNN would apply wrongly; it must be ", instead);
}

absl::Status Check(const Signature& op, Operand& parameter, Arg target_arg) {
  TensorDesc& desc = parameter.desc;
  const Dims& target = op.Find(target_arg)->dims;
  const std::string given = DimsText(desc.dims);
  if (IsScale(parameter.arg) != IsFloat(desc.type)) {
    return Invalid(Name(parameter.arg), " is ", Name(desc.type),
                   " but must be ",
                   IsScale(parameter.arg) ? "a float" : "an integer");
  }
  if (ElementCount(desc.dims) == 1) {
    desc = {desc.type, {1}};
    return CheckHonoured(op, parameter);
  }
  if (target_arg == Arg::kWeights && desc.dims.size() == 1 &&
      desc.layout == Layout() &&
      desc.dims[0] == ElementCount(PerOutputChannel(op))) {
    desc.dims = PerOutputChannel(op);
  }
  ExpandRank(desc, target.size());
  bool fits = desc.dims.size() == target.size();
  for (int i = 0; fits && i < target.size(); ++i) {
    const bool may_group = op.kind == OpKind::kMatmul && i >= target.size() - 2;
    fits = desc.dims[i] == 1 || desc.dims[i] == target[i] ||
           (may_group && desc.dims[i] > 0 && target[i] % desc.dims[i] == 0);
  }
  if (fits) return CheckHonoured(op, parameter);
  return Invalid(Name(parameter.arg), " is ", given, " but ",
                 Shape(op, target_arg),
                 "; each size must be 1 or the same, or divide a matmul's");
}

}  // namespace

bool IsScale(Arg arg) { return arg >= Arg::kSrcScale && arg <= Arg::kDstScale; }

std::optional<Arg> QuantizedArg(Arg arg) {
  if (arg == Arg::kSrcScale || arg == Arg::kSrcZeroPoint) return Arg::kSrc;
  if (arg == Arg::kWeightsScale || arg == Arg::kWeightsZeroPoint)
    return Arg::kWeights;
  if (arg == Arg::kDstScale || arg == Arg::kDstZeroPoint) return Arg::kDst;
  return std::nullopt;
}

absl::Status CheckQuantization(Signature& signature) {
  for (Operand& operand : signature.operands) {
    if (const std::optional<Arg> target = QuantizedArg(operand.arg)) {
      RETURN_IF_ERROR(Check(signature, operand, *target));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckDynamicInt8(Signature& op) {
  // So that a sum of products of bytes fits in 32 bits.
  constexpr int64_t kMostInputs = 1 << 16;
  if (op.algorithm == Algorithm::kNone) return absl::OkStatus();
  RETURN_IF_ERROR(ExpectAlgorithm(op, Algorithm::kDynamicInt8,
                                  Algorithm::kDynamicInt8,
                                  "kNone or kDynamicInt8"));
  for (Operand& operand : op.operands) {
    if (operand.desc.layout == Layout::Any()) operand.desc.layout = {};
  }
  const auto needs = [](const auto&... what) {
    return Invalid("dynamic int8 needs ", what...);
  };
  const TensorDesc& src = *op.Find(Arg::kSrc);
  const TensorDesc& weights = *op.Find(Arg::kWeights);
  const bool image = op.kind == OpKind::kConvolution;
  const int last = image ? 1 : src.dims.size() - 1;
  const int64_t outputs = op.Find(Arg::kDst)->dims[last];
  if (!IsFloat(src.type)) return needs("a float src, not ", Name(src.type));
  const bool scaled = op.Find(Arg::kWeightsScale) != nullptr;
  const bool registered_floats =
      IsFloat(weights.type) &&
      std::ranges::any_of(op.operands, &Operand::registered);
  if (scaled ? weights.type != DataType::kS8 : !registered_floats)
    return needs(
        "registered float weights, or s8 ones and a weights_scale from "
        "QuantizeWeights()");
  if (image &&
      (op.groups > 1 || ElementCount(weights.dims) != outputs * src.dims[1] ||
       std::ranges::any_of(Join(op.pad_begin, op.pad_end),
                           [](int64_t pad) { return pad != 0; })))
    return needs("a convolution to be 1x1, with no groups and no padding");
  if ((op.kind == OpKind::kInnerProduct && last > 1) || IsBlocked(weights) ||
      ElementCount(weights.dims) != outputs * src.dims[last])
    return needs("one matrix of weights, without blocks");
  if (src.dims[last] > kMostInputs)
    return needs("rows of at most ", kMostInputs, " inputs");
  for (const auto& [arg, desc, registered] : op.operands) {
    if (arg == Arg::kSrcScale || arg == Arg::kSrcZeroPoint ||
        arg == Arg::kWeightsZeroPoint)
      return Invalid("dynamic int8 takes no ", Name(arg));
    if (arg != Arg::kBias && arg != Arg::kWeightsScale) continue;
    const int along = op.kind == OpKind::kMatmul ? desc.dims.size() - 1 : 0;
    const int64_t count = ElementCount(desc.dims);
    if (!IsFloat(desc.type) || IsBlocked(desc) ||
        (count != 1 && (count != outputs || desc.dims[along] != outputs)))
      return needs("a float ", Name(arg),
                   " with one value, or one for each output");
  }
  return absl::OkStatus();
}

bool Int8Saturates() {
  return Has(dnnl_cpu_isa_sse41) && !Has(dnnl_cpu_isa_avx512_core_vnni) &&
         !Has(dnnl_cpu_isa_avx2_vnni);
}

bool MaySaturate(const Signature& op) {
  return FamilyOf(op.kind)->compute_bound && op.kind != OpKind::kRnn &&
         BitWidth(op.Find(Arg::kSrc)->type) == 8 &&
         BitWidth(op.Find(Arg::kWeights)->type) == 8 && Int8Saturates();
}

bool HalvesWeights(const Signature& op) {
  return MaySaturate(op) && op.Find(Arg::kSrc)->type == DataType::kS8 &&
         (op.kind == OpKind::kConvolution || op.kind == OpKind::kDeconvolution);
}

bool GivesWholeSums(const Signature& op) {
  return FamilyOf(op.kind)->compute_bound &&
         op.Find(Arg::kDst)->type == DataType::kS32 &&
         !IsFloat(op.Find(Arg::kSrc)->type) && op.post_ops.empty() &&
         std::ranges::none_of(op.operands, IsScale, &Operand::arg);
}

int SetQuantization(const Signature& op, const Operand& parameter,
                    int target_id, dnnl::primitive_attr& attributes) {
  const Dims& dims = parameter.desc.dims;
  const Dims& target = op.Find(*QuantizedArg(parameter.arg))->dims;
  const bool scale = IsScale(parameter.arg);
  int mask = 0;
  bool grouped = false;
  for (int i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    mask |= 1 << i;
    grouped |= dims[i] != target[i];
  }
  if (mask != 0 && target_id == DNNL_ARG_WEIGHTS &&
      op.kind != OpKind::kMatmul && dims == PerOutputChannel(op)) {
    // oneDNN wants both the groups and their channels named, even of size 1.
    mask = target.size() > op.Find(Arg::kSrc)->dims.size() ? 3 : 1;
  }
  if (!grouped &&
      parameter.desc.type == (scale ? DataType::kF32 : DataType::kS32)) {
    scale ? attributes.set_scales_mask(target_id, mask)
          : attributes.set_zero_points_mask(target_id, mask);
  } else {
    dnnl::memory::dims groups;
    for (int i = dims.size() - 2; grouped && i < dims.size(); ++i) {
      groups.push_back(target[i] / dims[i]);
      mask |= 1 << i;
    }
    const dnnl::memory::data_type type = Native(parameter.desc.type);
    scale ? attributes.set_scales(target_id, mask, groups, type)
          : attributes.set_zero_points(target_id, mask, groups, type);
  }
  return (scale ? DNNL_ARG_ATTR_SCALES : DNNL_ARG_ATTR_ZERO_POINTS) | target_id;
}

}  // namespace primcache::ops
