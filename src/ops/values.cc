#include "ops/values.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <ranges>

#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace primcache::ops {
namespace {

template <typename T>
T Read(const void* data, int64_t offset) {
  T value;
  std::memcpy(&value, static_cast<const T*>(data) + offset, sizeof(T));
  return value;
}

double FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31 ? (fraction == 0 ? HUGE_VAL : NAN)
                      : exponent == 0
                          ? std::ldexp(fraction, -24)
                          : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

// `function` over `x`. It is taken to be monotonic on each side of `bend`.
Interval Map(const Interval& x, double bend, double tolerance, auto function) {
  Interval y = {HUGE_VAL, function(x.value), -HUGE_VAL};
  for (double point :
       {x.low, x.value, x.high, std::max(x.low, std::min(bend, x.high))}) {
    const double result = function(point);
    // Past this an f32 may have overflowed on the way.
    if (!(std::abs(result) < 1e30)) return {NAN, y.value, NAN};
    const double slack = tolerance * (1 + std::abs(result));
    y = {std::min(y.low, result - slack), y.value,
         std::max(y.high, result + slack)};
  }
  return std::isnan(x.low) ? Interval{NAN, y.value, NAN} : y;
}

}  // namespace

Addresses::Addresses(const TensorDesc& desc) : strides_(desc.dims) {
  if (!IsBlocked(desc)) {
    strides_ = StridesOf(desc);
  } else {
    const Blocking blocking = BlockingOf(desc);
    int64_t step = 1;
    for (const auto& [dim, size] : std::views::reverse(blocking.blocks)) {
      std::vector<int64_t>& within = within_block_[dim];
      if (within.empty()) within = {0};
      const int64_t inner = std::ssize(within);
      for (int64_t i = inner; i < inner * size; ++i)
        within.push_back(i / inner * step + within[i % inner]);
      step *= size;
    }
    for (int dim : std::views::reverse(blocking.order)) {
      strides_[dim] = step;
      step *= blocking.OuterSize(dim, desc.dims[dim]);
    }
  }
  for (int dim = 0; dim < strides_.size(); ++dim) {
    if (desc.dims[dim] != 1) continue;
    strides_[dim] = 0;
    within_block_[dim].clear();
  }
}

double Load(DataType type, const void* data, int64_t offset) {
  switch (type) {
    case DataType::kF32:
      return Read<float>(data, offset);
    case DataType::kF16:
      return FromHalf(Read<uint16_t>(data, offset));
    case DataType::kBf16:
      return std::bit_cast<float>(uint32_t{Read<uint16_t>(data, offset)} << 16);
    case DataType::kS32:
      return Read<int32_t>(data, offset);
    case DataType::kS8:
      return Read<int8_t>(data, offset);
    case DataType::kU8:
      return Read<uint8_t>(data, offset);
    default:
      const int bits = Read<uint8_t>(data, offset / 2) >> (offset % 2 * 4) & 15;
      return type == DataType::kS4 && bits >= 8 ? bits - 16 : bits;
  }
}

double Saturated(DataType type, double value) {
  if (type == DataType::kF16) return std::abs(value) < 65504 ? value : NAN;
  if (IsFloat(type)) return value;
  const bool is_unsigned = type == DataType::kU8 || type == DataType::kU4;
  const double end = std::ldexp(1, BitWidth(type) - (is_unsigned ? 0 : 1));
  return std::clamp(value, is_unsigned ? 0 : -end, end - 1);
}

double Values::Tensor::operator[](const Index& index) const {
  double value = Stored(index);
  if (zero_point_ != nullptr) value -= zero_point_->For(*this, index);
  return scale_ != nullptr ? value * scale_->For(*this, index) : value;
}

double Values::Tensor::For(const Tensor& target, Index index) const {
  for (int dim = 0; dim < dims().size(); ++dim) {
    if (dims()[dim] != 1 && dims()[dim] != target.dims()[dim])
      index[dim] /= target.dims()[dim] / dims()[dim];
  }
  return Stored(index);
}

Values::Values(const Signature& op, std::span<const void* const> buffers)
    : op_(op) {
  tensors_.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i)
    tensors_.push_back(Tensor(op.operands[i].desc, buffers[i], reads_));
  // Only a binary op has a second scale, which is for its second src.
  int src_scales = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Arg arg = op.operands[i].arg;
    if (!QuantizedArg(arg)) continue;
    auto& target = const_cast<Tensor&>(
        *Find(*QuantizedArg(arg), arg == Arg::kSrcScale ? src_scales++ : 0));
    (IsScale(arg) ? target.scale_ : target.zero_point_) = &tensors_[i];
  }
}

const Values::Tensor* Values::Find(Arg arg, int nth) const {
  // A canonical op's operands are sorted.
  const size_t at =
      std::ranges::lower_bound(op_.operands, arg, {}, &Operand::arg) -
      op_.operands.begin() + nth;
  return at < tensors_.size() && op_.operands[at].arg == arg ? &tensors_[at]
                                                             : nullptr;
}

double Values::Or(Arg arg, const Index& index, double absent) const {
  const Tensor* tensor = Find(arg);
  return tensor != nullptr ? (*tensor)[index] : absent;
}

void Values::ForEachInBox(const Index& first, const Dims& sizes,
                          absl::FunctionRef<void(double)> visit) const {
  if (ElementCount(sizes) == 0) return;
  const Tensor& src = (*this)[Arg::kSrc];
  Index step = Repeat(sizes.size(), 0);
  do {
    Index index = first;
    bool inside = true;
    for (int dim = 0; dim < index.size(); ++dim) {
      index[dim] += step[dim];
      inside = inside && index[dim] >= 0 && index[dim] < src.dims()[dim];
    }
    if (inside) visit(src[index]);
  } while (Advance(step, sizes));
}

double Values::Formula(Arg output, const Index& index) {
  return FamilyOf(op_.kind)->formula(*this, output, index);
}

Interval Values::Finish(Interval x, const Index& index,
                        double tolerance) const {
  const Tensor& dst = (*this)[Arg::kDst];
  int binaries = 0;
  for (const PostOpDesc& step : op_.post_ops) {
    if (IsEltwise(step.algorithm)) {
      x = Map(x, 0, tolerance, [&](double at) { return Apply(step, at); });
      continue;
    }
    const bool binary = IsBinary(step.algorithm);
    const double other = binary ? (*Find(Arg::kPostOp, binaries++))[index]
                                : step.alpha * dst.Stored(index);
    x = Map(x, other, tolerance, [&](double at) {
      return binary ? Apply(step.algorithm, at, other) : at + other;
    });
  }
  const double scale = dst.scale_ != nullptr ? dst.scale_->For(dst, index) : 1;
  const double zero =
      dst.zero_point_ != nullptr ? dst.zero_point_->For(dst, index) : 0;
  return Map(x, 0, 0, [&](double at) { return at / scale + zero; });
}

double Apply(const PostOpDesc& function, double x) {
  using enum Algorithm;
  const double alpha = function.alpha;
  const double beta = function.beta;
  const auto logistic = [](double at) { return 1 / (1 + std::exp(-at)); };
  // log(1 + e^at), which does not overflow.
  const auto soft = [](double at) {
    return std::max(at, 0.0) + std::log1p(std::exp(-std::abs(at)));
  };
  switch (function.algorithm) {
    case kAbs:
      return std::abs(x);
    case kClip:
      return std::clamp(x, alpha, beta);
    case kElu:
      return x > 0 ? x : alpha * (std::exp(x) - 1);
    case kExp:
      return std::exp(x);
    case kGeluErf:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case kGeluTanh:
      return x * logistic(std::sqrt(8 / std::numbers::pi) * x *
                          (1 + 0.044715 * x * x));
    case kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case kHardSwish:
      return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case kLinear:
      return alpha * x + beta;
    case kLog:
      return std::log(x);
    case kLogistic:
      return logistic(x);
    case kMish:
      return x * std::tanh(soft(x));
    case kPow:
      return alpha * std::pow(x, beta);
    case kRelu:
      return x > 0 ? x : alpha * x;
    case kRound:
      return std::nearbyint(x);
    case kSoftRelu:
      return soft(alpha * x) / alpha;
    case kSqrt:
      return std::sqrt(x);
    case kSquare:
      return x * x;
    case kSwish:
      return x * logistic(alpha * x);
    default:
      return std::tanh(x);
  }
}

double Apply(Algorithm algorithm, double a, double b) {
  using enum Algorithm;
  switch (algorithm) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kMax:
      return std::max(a, b);
    case kMin:
      return std::min(a, b);
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kGreater:
      return a > b;
    default:
      return a >= b;
  }
}

}  // namespace primcache::ops
