#include "verify/form.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "signature/key.h"

namespace primcache::verify {
namespace {

// A scale or a slope may differ on every call, and must not make a new form.
float ClassOf(float value) {
  if (value == 0 || value == 1) return value;
  return value < 0 ? -2 : 2;
}

Dims ClassOf(Dims values, int64_t most) {
  for (int i = 0; i < values.size(); ++i)
    values[i] = std::clamp<int64_t>(values[i], -1, most);
  return values;
}

// Strides for `dims` in the order that `desc` has, with a small gap wherever it
// has a gap, and the same strides of 0.
Layout Restrided(const TensorDesc& desc, const Dims& dims) {
  const Dims& old = desc.layout.strides();
  std::vector<int> order(old.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {}, [&](int dim) { return old[dim]; });
  Dims strides = old;
  int64_t old_extent = 1;
  int64_t extent = 1;
  for (int dim : order) {
    if (old[dim] == 0 || desc.dims[dim] == 1) continue;
    strides[dim] = extent + std::clamp<int64_t>(old[dim] - old_extent, -1, 1);
    old_extent = old[dim] * desc.dims[dim];
    extent = strides[dim] * dims[dim];
  }
  return Layout::Strided(UsualStrides(dims, strides));
}

// The tensor whose sizes those of `operand` follow, if there is one.
const TensorDesc* Leader(const Signature& op, const Operand& operand) {
  if (operand.arg == Arg::kPostOp) return op.Find(Arg::kDst);
  const std::optional<Arg> quantized = ops::QuantizedArg(operand.arg);
  return quantized ? op.Find(*quantized) : nullptr;
}

int64_t Weight(const Signature& op) {
  int64_t elements = 0;
  for (const Operand& operand : op.operands) {
    elements += static_cast<int64_t>(SpanBytes(operand.desc)) * 8 /
                BitWidth(operand.desc.type);
  }
  if (op.kind != OpKind::kRnn) return elements;
  // Each result depends on every step before it, so checking one reads all the
  // weights again and again.
  const Dims& src = op.Find(Arg::kSrc)->dims;
  return std::min(elements, kMaxDim) * std::min(4 * src[0] * src[1], kMaxDim);
}

// With each size below twice `unit`.
absl::StatusOr<ops::Canonical> Cut(const Signature& op, int64_t unit) {
  Signature small = op;
  for (Operand& operand : small.operands) {
    Dims& dims = operand.desc.dims;
    for (int i = 0; i < dims.size(); ++i)
      dims[i] = std::min(dims[i], unit + dims[i] % unit);
  }
  if (const auto refit = ops::FamilyOf(op.kind)->refit) refit(small);
  if (small.Find(Arg::kDst)->dims.size() != op.Find(Arg::kDst)->dims.size())
    return Invalid("its window no longer fits");
  for (size_t at = 0; at < op.operands.size(); ++at) {
    const TensorDesc& old = op.operands[at].desc;
    TensorDesc& desc = small.operands[at].desc;
    const TensorDesc* leader = Leader(op, op.operands[at]);
    for (int i = 0; leader != nullptr && i < desc.dims.size(); ++i) {
      if (old.dims[i] > 1)
        desc.dims[i] = Leader(small, op.operands[at])->dims[i] /
                       (leader->dims[i] / old.dims[i]);
    }
    if (old.layout.kind() == Layout::Kind::kStrided)
      desc.layout = Restrided(old, desc.dims);
  }
  return ops::Canonicalize(std::move(small));
}

}  // namespace

std::string FormOf(const Signature& op, const plan::Target& target) {
  Signature form = op;
  for (size_t at = 0; at < op.operands.size(); ++at) {
    const TensorDesc& desc = op.operands[at].desc;
    const TensorDesc* leader = Leader(op, op.operands[at]);
    Dims dims = ClassOf(desc.dims, 2);
    // A filter's size is the layer's own, and decides a kernel's inner loops.
    for (int i = 1;
         op.operands[at].arg == Arg::kWeights && i <= op.strides.size(); ++i)
      dims[dims.size() - i] = std::min<int64_t>(desc.dims[dims.size() - i], 8);
    for (int i = 0; i < dims.size(); ++i) {
      const bool grouped = leader != nullptr && desc.dims[i] != leader->dims[i];
      const bool half_a_byte =
          BitWidth(desc.type) == 4 && desc.dims[i] % 2 == 1;
      if (dims[i] == 2 && (grouped || half_a_byte)) dims[i] = 3;
    }
    form.operands[at].desc = {desc.type, dims,
                              desc.layout.kind() == Layout::Kind::kStrided
                                  ? Restrided(desc, dims)
                                  : desc.layout};
  }
  ForEachField(
      [&]<typename T>(Field field, std::string_view, T Signature::* member) {
        T& value = form.*member;
        if constexpr (std::is_same_v<T, float>) {
          value = ClassOf(value);
        } else if constexpr (std::is_same_v<T, Dims>) {
          value = ClassOf(value, field == Field::kStrides ? 8 : 3);
        } else if constexpr (std::is_same_v<T, std::vector<float>>) {
          for (float& each : value) each = ClassOf(each);
        } else if constexpr (std::is_same_v<T, int64_t>) {
          if (field == Field::kGroups) value = std::min<int64_t>(value, 2);
        }
      });
  for (PostOpDesc& step : form.post_ops)
    step = {step.algorithm, ClassOf(step.alpha), ClassOf(step.beta)};
  Key key(form);
  key.Add(target.engine->id());
  key.Add(static_cast<uint64_t>(target.math) << 1 |
          (target.threads > 1 ? 1 : 0));
  return {reinterpret_cast<const char*>(key.words().data()),
          key.words().size_bytes()};
}

std::optional<Signature> Shrunk(const Signature& op, const plan::Target& target,
                                int64_t elements) {
  if (Weight(op) <= elements) return op;
  const std::string form = FormOf(op, target);
  for (int64_t unit = 1024; unit >= 2; unit /= 2) {
    absl::StatusOr<ops::Canonical> small = Cut(op, unit);
    if (small.ok() && Weight(small->signature) <= elements &&
        FormOf(small->signature, target) == form)
      return std::move(small->signature);
  }
  return std::nullopt;
}

}  // namespace primcache::verify
