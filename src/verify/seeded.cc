#include "verify/seeded.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>

#include "ops/check.h"
#include "ops/quantization.h"
#include "ops/values.h"
#include "ops/window.h"

namespace primcache::verify {
namespace {

// The values repeat after this many. It is twice a prime, so that no usual size
// is a multiple and 4-bit values fill whole bytes.
constexpr size_t kPeriod = size_t{2} * 509;

// Such a kernel is only ever given safe weights, or else a u8 src of up to 128.
bool HasLimits(const Signature& op) {
  return op.Find(Arg::kWeights) != nullptr && ops::MaySaturate(op);
}

float DrawByte(const Signature& op, const Operand& operand, int round,
               uint64_t random) {
  const TypeTraits traits = TraitsOf(operand.desc.type);
  const bool wide = round % SeededRounds(op) > 0;
  float value =
      wide ? static_cast<float>(traits.least) + static_cast<float>(random % 256)
           : static_cast<float>(1 + random / 2 % 7) *
                 (traits.least < 0 && random % 2 == 0 ? -1.0F : 1.0F);
  if (!HasLimits(op)) return value;
  if (round % SeededRounds(op) == 2)
    return operand.arg == Arg::kSrc ? std::min(value, 128.0F) : value;
  if (operand.arg != Arg::kWeights) return value;
  return ops::HalvesWeights(op) ? 2 * std::floor(value / 2)
                                : std::clamp(value, -64.0F, 64.0F);
}

float Draw(const Signature& op, const Operand& operand, int round,
           uint64_t random) {
  const auto below = [&](uint64_t count) {
    return static_cast<float>(random / 2 % count);
  };
  const float sign = random % 2 == 0 ? 1 : -1;
  const DataType type = operand.desc.type;
  const bool is_unsigned = type == DataType::kU8 || type == DataType::kU4;
  if (ops::IsScale(operand.arg)) return sign > 0 ? 2 : 0.5F / (1 + below(2));
  if (ops::QuantizedArg(operand.arg)) return 1 + below(3);
  if (op.algorithm == Algorithm::kReduceProduct && operand.arg == Arg::kSrc)
    return is_unsigned ? 1 : sign;
  if (BitWidth(type) == 8) return DrawByte(op, operand, round, random);
  if (!IsFloat(type)) return (1 + below(7)) * (is_unsigned ? 1 : sign);
  const float size = (8 + below(57)) / 32;
  if (operand.arg == Arg::kVariance) return size;
  if (op.kind != OpKind::kRnn || !ops::IsWeights(operand.arg))
    return sign * size;
  // Small enough that errors die away from step to step.
  const auto bits = static_cast<int>(
      std::bit_width(static_cast<uint64_t>(operand.desc.dims[2])));
  return sign * std::ldexp(size, -1 - (bits + 1) / 2);
}

// For a value that `type` holds exactly, and that is not a float's zero.
uint32_t Encode(float value, DataType type) {
  const auto bits = std::bit_cast<uint32_t>(value);
  switch (type) {
    case DataType::kF32:
      return bits;
    case DataType::kBf16:
      return bits >> 16;
    case DataType::kF16:
      return (bits >> 16 & 0x8000) |
             (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
    default:
      return static_cast<uint32_t>(static_cast<int32_t>(value));
  }
}

void Store(uint32_t bits, size_t width, size_t offset, std::byte* data) {
  if (width == 4) {
    data[offset / 2] |= static_cast<std::byte>((bits & 15) << (offset % 2 * 4));
  } else {
    std::memcpy(data + offset * width / 8, &bits, width / 8);
  }
}

}  // namespace

int SeededRounds(const Signature& op) {
  if (HasLimits(op) && op.Find(Arg::kSrc)->type == DataType::kU8) return 3;
  return BitWidth(op.Find(Arg::kSrc)->type) == 8 ? 2 : 1;
}

void CopyElements(const TensorDesc& desc, const std::byte* from,
                  std::byte* to) {
  if (ElementCount(desc.dims) == 0) return;
  const size_t width = BitWidth(desc.type);
  const ops::Addresses addresses(desc);
  ops::Index index = ops::Repeat(desc.dims.size(), 0);
  do {
    const size_t first = addresses[index] * width / 8;
    std::copy_n(from + first, (width + 7) / 8, to + first);
  } while (ops::Advance(index, desc.dims));
}

std::vector<std::byte> SeededBuffer(const Signature& op, int operand,
                                    int round) {
  const TensorDesc& desc = op.operands[operand].desc;
  const size_t width = BitWidth(desc.type);
  const size_t bytes = SpanBytes(desc);
  const size_t period = kPeriod * width / 8;
  std::vector<std::byte> buffer(std::max(bytes, period) + kGuardBytes);
  std::mt19937 random(operand << 8 | round);
  for (size_t i = 0; i < kPeriod; ++i)
    Store(Encode(Draw(op, op.operands[operand], round, random()), desc.type),
          width, i, buffer.data());
  for (size_t done = period; done < buffer.size(); done += period)
    std::memcpy(&buffer[done], buffer.data(),
                std::min(period, buffer.size() - done));
  if (IsBlocked(desc) && bytes * 8 > ElementCount(desc.dims) * width) {
    std::vector<std::byte> padded = buffer;
    std::fill_n(padded.begin(), bytes, std::byte{0});
    CopyElements(desc, buffer.data(), padded.data());
    return padded;
  }
  return buffer;
}

}  // namespace primcache::verify
