#include "cli/replay/data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace primcache::cli {
namespace {

// Each operand's window starts this much further on than the one before.
constexpr size_t kWindowStep = size_t{17} * 64;

uint32_t Noise(size_t index) {
  uint64_t x = (index + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 31)) * 0xbf58476d1ce4e5b9;
  return static_cast<uint32_t>(x >> 32);
}

template <typename T, typename Make>
void FillAs(AlignedBytes& array, Make make) {
  T* const values = reinterpret_cast<T*>(array.data());
  for (size_t i = 0; i < array.size() / sizeof(T); ++i) {
    values[i] = static_cast<T>(make(Noise(i)));
  }
}

// Floats are 1/16 to 1 in size, so that dividing by them is safe. Bytes take
// their whole range.
void Fill(AlignedBytes& array, DataType type, Values values) {
  const bool positive = values == Values::kPositive;
  const float scale = values == Values::kSmall ? 1.0F / 32 : 1;
  const auto bits = [&](uint32_t noise) {
    const float size =
        0.0625F + 0.9375F * static_cast<float>(noise >> 8) / 0x1p24F;
    return std::bit_cast<uint32_t>(positive || noise % 2 == 0 ? scale * size
                                                              : -scale * size);
  };
  switch (type) {
    case DataType::kF32:
      return FillAs<uint32_t>(array, bits);
    case DataType::kBf16:
      return FillAs<uint16_t>(array, [&](uint32_t n) { return bits(n) >> 16; });
    case DataType::kF16:
      return FillAs<uint16_t>(array, [&](uint32_t n) {
        return (bits(n) >> 16 & 0x8000) |
               ((bits(n) & 0x7fffffff) - 0x38000000) >> 13;
      });
    case DataType::kS32:
      return FillAs<int32_t>(array, [](uint32_t n) { return 1 + n % 8; });
    case DataType::kS8:
      return FillAs<int8_t>(array, [&](uint32_t n) {
        return positive ? 1 + static_cast<int>(n % 127)
                        : static_cast<int>(n % 256) - 128;
      });
    default:
      return FillAs<uint8_t>(
          array, [&](uint32_t n) { return positive ? 1 + n % 255 : n % 256; });
  }
}

template <typename T, typename Read>
double SumAs(const Buffer& buffer, Read read) {
  const std::span values(static_cast<const T*>(buffer.data),
                         buffer.bytes / sizeof(T));
  double sum = 0;
  for (T value : values) {
    const double size = std::abs(static_cast<double>(read(value)));
    sum += std::isfinite(size) ? size : 0;
  }
  return sum;
}

double SumOfSizes(const Buffer& buffer, DataType type) {
  const auto same = [](auto value) { return value; };
  switch (type) {
    case DataType::kF32:
      return SumAs<float>(buffer, same);
    case DataType::kBf16:
      return SumAs<uint16_t>(buffer, [](uint32_t bits) {
        return std::bit_cast<float>(bits << 16);
      });
    case DataType::kF16:
      return SumAs<uint16_t>(buffer, [](uint32_t bits) {
        const bool finite = (bits & 0x7c00) != 0x7c00;
        return finite ? std::bit_cast<float>((bits & 0x7fff) << 13) * 0x1p112
                      : 0;
      });
    case DataType::kS32:
      return SumAs<int32_t>(buffer, same);
    case DataType::kS8:
      return SumAs<int8_t>(buffer, same);
    case DataType::kS4:
      return SumAs<uint8_t>(buffer, [](int two) {
        return std::abs(((two & 15) ^ 8) - 8) + std::abs(((two >> 4) ^ 8) - 8);
      });
    case DataType::kU4:
      return SumAs<uint8_t>(buffer,
                            [](int two) { return (two & 15) + (two >> 4); });
    default:
      return SumAs<uint8_t>(buffer, same);
  }
}

Values ValuesFor(const Signature& op, Arg arg) {
  // Larger ones make a recurrence chaotic, so that rounding decides its result.
  if (op.kind == OpKind::kRnn &&
      (arg == Arg::kWeights || arg == Arg::kWeightsState))
    return Values::kSmall;
  const bool partial = op.algorithm == Algorithm::kLog ||
                       op.algorithm == Algorithm::kSqrt ||
                       op.algorithm == Algorithm::kPow;
  const bool positive = arg == Arg::kVariance || arg >= Arg::kSrcScale ||
                        (arg == Arg::kSrc && partial);
  return positive ? Values::kPositive : Values::kSigned;
}

bool IsPadded(const TensorDesc& desc) {
  return desc.layout.kind() == Layout::Kind::kTag &&
         *ByteSize(desc) > *ByteSize({desc.type, desc.dims});
}

// Walks a blocked tensor in memory order, zeroing what lies outside its dims.
void ZeroPadding(const TensorDesc& desc, std::byte* data) {
  struct Loop {
    int dim;
    int64_t count;
    int64_t step = 1;
    int64_t at = 0;
  };
  std::vector<Loop> loops;
  int64_t block = 0;
  for (char c : desc.layout.tag()) {
    if (absl::ascii_isdigit(c)) {
      block = block * 10 + (c - '0');
    } else {
      loops.push_back({absl::ascii_tolower(c) - 'a', std::exchange(block, 0)});
    }
  }
  std::ranges::reverse(loops);
  std::vector<int64_t> inside(desc.dims.size(), 1);
  for (Loop& loop : loops) {
    loop.step = inside[loop.dim];
    if (loop.count == 0) {
      loop.count = (desc.dims[loop.dim] + loop.step - 1) / loop.step;
    }
    inside[loop.dim] *= loop.count;
  }
  const size_t bits = BitWidth(desc.type);
  const size_t count = *ByteSize(desc) * 8 / bits;
  std::vector<int64_t> index(desc.dims.size());
  for (size_t i = 0; i < count; ++i) {
    if (!std::ranges::equal(index, desc.dims, std::less())) {
      std::memset(data + i * bits / 8, 0, (bits + 7) / 8);
    }
    for (Loop& loop : loops) {
      index[loop.dim] += loop.step;
      if (++loop.at < loop.count) break;
      index[loop.dim] -= loop.step * std::exchange(loop.at, 0);
    }
  }
}

bool Accumulates(const Signature& op) {
  return std::ranges::count(op.post_ops, Algorithm::kAccumulate,
                            &PostOpDesc::algorithm) > 0;
}

bool IsRead(const Signature& op, const Operand& operand) {
  return !IsOutput(operand.arg) || Accumulates(op);
}

}  // namespace

Inputs::Inputs(const Workload& workload) {
  const auto array_of = [](const Signature& op, const Operand& operand) {
    return std::pair(operand.desc.type, ValuesFor(op, operand.arg));
  };
  std::map<std::pair<DataType, Values>, size_t> sizes;
  for (const Signature& op : workload.ops) {
    for (const Operand& operand : op.operands) {
      if (!IsRead(op, operand)) continue;
      size_t& size = sizes[array_of(op, operand)];
      size = std::max(
          size, *ByteSize(operand.desc) + kWindowStep * op.operands.size());
    }
  }
  for (const auto& [which, size] : sizes) {
    Fill(arrays_.emplace(which, size).first->second, which.first, which.second);
  }
  for (const Signature& op : workload.ops) {
    std::vector<Buffer>& buffers = buffers_.emplace_back();
    for (const Operand& operand : op.operands) {
      const size_t offset = kWindowStep * buffers.size();
      Buffer& buffer =
          buffers.emplace_back(Buffer{nullptr, *ByteSize(operand.desc)});
      if (!IsRead(op, operand)) continue;
      buffer.data = arrays_.at(array_of(op, operand)).data() + offset;
      if (!IsPadded(operand.desc)) continue;
      const auto [copy, is_new] = padded_.try_emplace(
          absl::StrCat(ToString(operand.desc), " ", absl::Hex(buffer.data)),
          buffer.bytes);
      if (is_new) {
        std::memcpy(copy->second.data(), buffer.data, buffer.bytes);
        ZeroPadding(operand.desc, copy->second.data());
      }
      buffer.data = copy->second.data();
    }
  }
}

Outputs::Outputs(const Workload& workload, const Inputs& inputs)
    : workload_(workload), inputs_(inputs) {
  std::map<Arg, size_t> sizes;
  for (const Signature& op : workload.ops) {
    for (const Operand& operand : op.operands) {
      if (!IsOutput(operand.arg)) continue;
      sizes[operand.arg] =
          std::max(sizes[operand.arg], *ByteSize(operand.desc));
    }
  }
  for (const auto& [arg, size] : sizes) storage_.emplace(arg, size);
}

std::span<const Buffer> Outputs::Prepare(uint32_t op, bool wipe) {
  buffers_.clear();
  for (const Operand& operand : workload_.ops[op].operands) {
    Buffer& buffer = buffers_.emplace_back(inputs_.Get(op, buffers_.size()));
    if (!IsOutput(operand.arg) || buffer.bytes == 0) continue;
    std::byte* const output = storage_.at(operand.arg).data();
    if (buffer.data != nullptr) {
      std::memcpy(output, buffer.data, buffer.bytes);
    } else if (wipe) {
      std::memset(output, 0, buffer.bytes);
    }
    buffer.data = output;
  }
  return buffers_;
}

double Outputs::Checksum(uint32_t op) const {
  double sum = 0;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Operand& operand = workload_.ops[op].operands[i];
    if (IsOutput(operand.arg))
      sum += SumOfSizes(buffers_[i], operand.desc.type);
  }
  return sum;
}

}  // namespace primcache::cli
