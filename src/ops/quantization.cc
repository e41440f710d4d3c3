#include "ops/quantization.h"

#include <algorithm>
#include <cmath>
#include "ops/check.h"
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
  const int last = src.dims.size() - 1;
  const int64_t outputs =
      op.Find(Arg::kDst)->dims[op.Find(Arg::kDst)->dims.size() - 1];
  if (!IsFloat(src.type)) return needs("a float src, not ", Name(src.type));
  if (weights.type != DataType::kS8 || op.Find(Arg::kWeightsScale) == nullptr)
    return needs("s8 weights and a weights_scale; see QuantizeWeights()");
  if ((op.kind == OpKind::kInnerProduct && last > 1) || IsBlocked(weights) ||
      ElementCount(std::span(weights.dims.begin(), last - 1)) != 1)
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

// Without VNNI, oneDNN adds two products in 16 bits. With bytes of 7 bits, that
// holds any two.
int DynamicInt8Top() {
  const auto has = [](dnnl_cpu_isa_t wanted) {
    return (dnnl_get_effective_cpu_isa() & wanted) == wanted;
  };
  return has(dnnl_cpu_isa_avx512_core_vnni) || has(dnnl_cpu_isa_avx2_vnni)
             ? 255
             : 127;
}

double ProductSource(Values& in, const Index& at) {
  const Values::Tensor& src = in[Arg::kSrc];
  if (in.op().algorithm != Algorithm::kDynamicInt8) return src[at];
  const int last = at.size() - 1;
  Index index = at;
  index[last] = 0;
  std::vector<double>& row = in.Memo(index);
  if (!row.empty()) return row[at[last]];
  for (; index[last] < src.dims()[last]; ++index[last])
    row.push_back(src[index]);
  const double least = std::min(std::ranges::min(row), 0.0);
  const double top = DynamicInt8Top();
  const auto scale =
      static_cast<float>((std::max(std::ranges::max(row), 0.0) - least) / top);
  if (scale == 0) return 0;
  // The op multiplies by this, which decides the values that are near a tie.
  const double inverse = 1 / scale;
  const double zero = std::nearbyint(-least * inverse);
  for (double& value : row)
    value =
        scale * std::clamp(std::nearbyint(value * inverse), -zero, top - zero);
  return row[at[last]];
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
#if PRIMCACHE_ONEDNN_AT_LEAST(3, 5)
    dnnl::memory::dims groups;
    for (int i = dims.size() - 2; grouped && i < dims.size(); ++i) {
      groups.push_back(target[i] / dims[i]);
      mask |= 1 << i;
    }
    const dnnl::memory::data_type type = Native(parameter.desc.type);
    scale ? attributes.set_scales(target_id, mask, groups, type)
          : attributes.set_zero_points(target_id, mask, groups, type);
#else
    throw dnnl::error(dnnl_unimplemented,
                      "these scales or zero points need oneDNN 3.5");
#endif
  }
  return (scale ? DNNL_ARG_ATTR_SCALES : DNNL_ARG_ATTR_ZERO_POINTS) | target_id;
}

}  // namespace primcache::ops
