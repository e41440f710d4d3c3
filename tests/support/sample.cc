#include "support/sample.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <iostream>
#include <limits>
#include <numeric>

#include "support/reference.h"

namespace primcache::test {
namespace {

constexpr uint8_t kMarker = 0x5a;
constexpr size_t kGuardBytes = 256;

size_t BlockedOffset(const std::string& tag, const Shape& shape, Index index) {
  // The tag read from the right is a list of ever larger steps.
  Shape left = shape;
  size_t offset = 0;
  size_t step = 1;
  for (size_t end = tag.size(); end > 0;) {
    const int dim = std::tolower(tag[--end]) - 'a';
    int64_t count = left[dim];
    if (end >= shape.size()) {
      const size_t start = tag.find_last_not_of("0123456789", end - 1) + 1;
      count = std::stoi(tag.substr(start, end - start));
      end = start;
    }
    offset += index[dim] % count * step;
    index[dim] /= count;
    left[dim] = (left[dim] + count - 1) / count;
    step *= count;
  }
  return offset;
}

// The elements in a tensor with this tag, padding included.
size_t PaddedCount(const std::string& tag, Shape shape) {
  Shape blocks(shape.size(), 1);
  for (size_t at = shape.size(), digits = 0; at < tag.size();
       at += digits + 1) {
    const int size = std::stoi(tag.substr(at), &digits);
    blocks[tag[at + digits] - 'a'] *= size;
  }
  size_t count = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    count *= (shape[i] + blocks[i] - 1) / blocks[i] * blocks[i];
  }
  return count;
}

// The least and the greatest value of an integer type; zeros for a float.
std::pair<double, double> RangeOf(DataType type) {
  switch (type) {
    case DataType::kS32:
      return {-0x1p31, 0x1p31 - 1};
    case DataType::kS8:
      return {-128, 127};
    case DataType::kU8:
      return {0, 255};
    case DataType::kS4:
      return {-8, 7};
    case DataType::kU4:
      return {0, 15};
    default:
      return {0, 0};
  }
}

int MantissaBits(DataType type) {
  return type == DataType::kF32 ? 23 : type == DataType::kF16 ? 10 : 7;
}

uint32_t Encode(double value, DataType type) {
  if (const auto [least, most] = RangeOf(type); most > 0) {
    return static_cast<int32_t>(std::clamp(std::nearbyint(value), least, most));
  }
  const int mantissa = MantissaBits(type);
  const int bias = (1 << (BitWidth(type) - mantissa - 2)) - 1;
  if (!std::isfinite(value))
    return (value < 0 ? 1U << (BitWidth(type) - 1) : 0) +
           (static_cast<uint32_t>(2 * bias + 1) << mantissa) +
           (std::isnan(value) ? 1U << (mantissa - 1) : 0);
  const int exponent =
      std::max(value == 0 ? -bias : std::ilogb(value), 1 - bias);
  const auto steps = static_cast<uint32_t>(
      std::nearbyint(std::ldexp(std::abs(value), mantissa - exponent)));
  return (value < 0 ? 1U << (BitWidth(type) - 1) : 0) +
         (static_cast<uint32_t>(exponent + bias - 1) << mantissa) + steps;
}

double Decode(uint32_t bits, DataType type) {
  const int width = BitWidth(type);
  const bool top = (bits >> (width - 1)) != 0;
  if (const auto [least, most] = RangeOf(type); most > 0) {
    return least < 0 && top ? bits - std::ldexp(1, width) : bits;
  }
  const int mantissa = MantissaBits(type);
  const int bias = (1 << (width - mantissa - 2)) - 1;
  const int field = static_cast<int>(bits >> mantissa) & (2 * bias + 1);
  if (field == 2 * bias + 1)
    return (bits & ((1U << mantissa) - 1)) != 0 ? NAN
           : top                                ? -HUGE_VAL
                                                : HUGE_VAL;
  const double steps =
      (bits & ((1U << mantissa) - 1)) + (field > 0 ? 1U << mantissa : 0);
  return std::ldexp(top ? -steps : steps, std::max(field, 1) - bias - mantissa);
}

}  // namespace

Sample::Sample(const Array& values, DataType type, const Layout& layout)
    : desc_{type, values.shape, layout} {
  const std::string tag = layout.tag();
  size_t count = tag.empty() ? 0 : PaddedCount(tag, values.shape);
  ForEachIndex(values.shape, [&](const Index& index) {
    size_t offset = offsets_.size();
    if (!tag.empty()) offset = BlockedOffset(tag, values.shape, index);
    if (layout.kind() == Layout::Kind::kStrided) {
      offset = std::inner_product(index.begin(), index.end(),
                                  layout.strides().begin(), int64_t{0});
    }
    offsets_.push_back(offset);
    count = std::max(count, offset + 1);
  });
  const size_t width = BitWidth(type);
  span_ = (count * width + 7) / 8;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = (span_ + kGuardBytes + page - 1) / page * page;
  void* const start = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mapping_ = {start,
              [length = usable + page](void* old) { munmap(old, length); }};
  bytes_ = static_cast<uint8_t*>(start) + usable - span_;
  mprotect(bytes_ + span_, page, PROT_NONE);
  const bool gaps = layout.kind() == Layout::Kind::kStrided;
  std::fill_n(bytes_ - kGuardBytes, kGuardBytes + (gaps ? span_ : 0), kMarker);
  marked_.assign(span_, gaps);
  for (size_t i = 0; i < offsets_.size(); ++i) {
    const uint32_t bits = Encode(values.values[i], type);
    const size_t at = offsets_[i] * width / 8;
    if (width == 4) {
      bytes_[at] |= (bits & 15) << (offsets_[i] % 2 * 4);
    } else {
      std::memcpy(&bytes_[at], &bits, width / 8);
      std::fill_n(marked_.begin() + static_cast<ptrdiff_t>(at), width / 8,
                  false);
    }
  }
}

Array Sample::Read() const {
  Array array(Shape(desc_.dims.begin(), desc_.dims.end()));
  const size_t width = BitWidth(desc_.type);
  for (size_t i = 0; i < offsets_.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes_[offsets_[i] * width / 8], (width + 7) / 8);
    if (width == 4) bits = bits >> (offsets_[i] % 2 * 4) & 15;
    array.values[i] = Decode(bits, desc_.type);
  }
  return array;
}

testing::AssertionResult Sample::Matches(const Array& expected,
                                         double tolerance) const {
  const Array actual = Read();
  if (actual.shape != expected.shape) {
    return testing::AssertionFailure() << "the shapes differ";
  }
  const auto [least, most] = RangeOf(desc_.type);
  if (most == 0) tolerance += std::ldexp(1, -MantissaBits(desc_.type));
  for (size_t i = 0; i < actual.values.size(); ++i) {
    const double want = most > 0 ? std::clamp(expected.values[i], least, most)
                                 : expected.values[i];
    const double allowed =
        tolerance * (1 + std::abs(want)) + (most > 0 ? 0.5 : 0);
    const double got = actual.values[i];
    // An integer has no way to be a NaN.
    const bool right = std::isnan(want)   ? most > 0 || std::isnan(got)
                       : std::isinf(want) ? got == want
                                          : std::abs(got - want) <= allowed;
    if (!right) {
      return testing::AssertionFailure()
             << "element " << i << " is " << actual.values[i] << ", not "
             << want;
    }
  }
  for (auto i = -static_cast<ptrdiff_t>(kGuardBytes); i < std::ssize(marked_);
       ++i) {
    if ((i < 0 || marked_[i]) && bytes_[i] != kMarker) {
      return testing::AssertionFailure()
             << "byte " << i << " is outside the tensor but was written";
    }
  }
  return testing::AssertionSuccess();
}

Array Fused::Apply(Array x, const Array& before) const {
  auto operand = operands.begin();
  for (const PostOp& post_op : post_ops) {
    const PostOpDesc step = post_op.desc();
    if (post_op.operand().present()) {
      x = reference::Binary(step.algorithm, x, *operand++);
    } else if (step.algorithm == Algorithm::kAccumulate) {
      ForEachIndex(x.shape,
                   [&](const Index& i) { x[i] += step.alpha * before[i]; });
    } else {
      x = reference::Map(x, [&](double value) {
        return reference::Function(step.algorithm, value, step.alpha,
                                   step.beta);
      });
    }
  }
  return x;
}

int64_t Sampler::Between(int64_t least, int64_t most) {
  // Sizes of 1 are where kernels misread layouts.
  if (least == 1 && most > 3 && Chance(0.15)) return 1;
  return least + static_cast<int64_t>(random_() % (most - least + 1));
}

bool Sampler::Chance(double probability) { return Real(0, 1) < probability; }

float Sampler::Real(double least, double most) {
  return static_cast<float>(
      least + (most - least) * static_cast<double>(random_()) / 0x1p64);
}

Shape Sampler::Sizes(int64_t rank, int64_t least, int64_t most) {
  Shape shape(rank);
  for (int64_t& size : shape) size = Between(least, most);
  return shape;
}

Shape Sampler::Narrowed(Shape shape) {
  for (int64_t& size : shape) size = Chance(0.4) ? 1 : size;
  return shape;
}

Array Sampler::Values(const Shape& shape, double least, double most) {
  Array array(shape);
  for (double& value : array.values) value = Real(least, most);
  return array;
}

Layout Sampler::AnyLayout(const Shape& shape, bool input) {
  const int64_t sort = Between(0, 9);
  if (sort < 4) return {};
  std::string tag = std::string("abcdefgh").substr(0, shape.size());
  if (sort == 4 && shape.size() >= 3 && shape.size() <= 5) {
    tag[1] = 'B';
    return Layout::Tag(tag + Pick({"8b", "16b"}));
  }
  if (sort == 5 && shape.size() >= 3) {
    std::rotate(tag.begin() + 1, tag.begin() + 2, tag.end());
  } else if (sort < 9) {
    for (int64_t i = std::ssize(tag) - 1; i > 0; --i)
      std::swap(tag[i], tag[Between(0, i)]);
  }
  if (sort < 8) return Layout::Tag(tag);
  Shape strides(shape.size());
  int64_t stride = Chance(0.2) ? 2 : 1;
  for (auto letter = tag.rbegin(); letter != tag.rend(); ++letter) {
    const int dim = *letter - 'a';
    strides[dim] = input && Chance(0.1) ? 0 : stride;
    stride = stride * shape[dim] + Pick({0, 0, 1, 3});
  }
  return Layout::Strided(strides);
}

Sample& Sampler::Input(const Array& values, DataType type) {
  return Plain(values, type, AnyLayout(values.shape, true));
}

Sample& Sampler::Output(const Shape& shape, DataType type) {
  return Plain(Values(shape), type, AnyLayout(shape, false));
}

Sample& Sampler::Plain(const Array& values, DataType type,
                       const Layout& layout) {
  if (!spoils || !samples_.empty() || RangeOf(type).second > 0 ||
      values.values.empty())
    return samples_.emplace_back(values, type, layout);
  Array spoilt = values;
  for (int64_t left = Between(1, 3); left > 0; --left)
    spoilt.values[random_() % spoilt.values.size()] =
        Pick<double>({NAN, HUGE_VAL, -HUGE_VAL});
  return samples_.emplace_back(spoilt, type, layout);
}

Fused Sampler::AnyPostOps(const Shape& dst, bool accumulate) {
  using enum Algorithm;
  Fused fused;
  // As a scale and a shift are: kernels keep state from one such operand to the
  // next.
  if (Chance(0.2)) {
    Shape shape = Narrowed(dst);
    if (Chance(0.6) && !dst.empty()) {
      const int64_t kept = Between(0, std::ssize(dst) - 1);
      shape.assign(dst.size(), 1);
      shape[kept] = dst[kept];
    }
    for (int64_t left = Between(2, 3); left > 0; --left) {
      if (Chance(0.3)) fused.post_ops.emplace_back(kAbs);
      Sample& operand =
          Plain(Values(Chance(0.85) ? shape : Narrowed(dst), 0.5, 2));
      fused.post_ops.emplace_back(Pick({kSub, kMul}), operand.tensor());
      fused.operands.push_back(operand.Read());
    }
    return fused;
  }
  for (int64_t left = Pick({0, 0, 1, 1, 2, 3}); left > 0; --left) {
    const int64_t sort = Between(0, 3);
    if (sort == 0 && std::exchange(accumulate, false)) {
      fused.post_ops.emplace_back(kAccumulate, Chance(0.5) ? 1 : Real(-2, 2));
    } else if (sort == 1) {
      Sample& operand = Input(Values(Narrowed(dst), 0.5, 2));
      fused.post_ops.emplace_back(Pick({kAdd, kSub, kMul, kDiv, kMax, kMin}),
                                  operand.tensor());
      fused.operands.push_back(operand.Read());
    } else {
      fused.post_ops.emplace_back(
          Pick({kAbs, kClip, kElu, kGeluErf, kGeluTanh, kHardSigmoid,
                kHardSwish, kLinear, kLogistic, kMish, kRelu, kSin, kSwish,
                kTanh}),
          Real(0.1, 0.5), Real(0.5, 1));
      if (Chance(0.2)) fused.post_ops.back() = kRelu;
    }
  }
  return fused;
}

std::string Sampler::Story() {
  std::string story;
  for (Sample& sample : samples_)
    story += " " + ToString(sample.tensor().desc());
  return story;
}

void ForEachSeed(int count,
                 const std::function<void(Sampler&, Context&)>& trial) {
  Context context({.capacity = 16});
  // A longer search names each seed first, in case oneDNN crashes on it.
  const char* const search = std::getenv("PRIMCACHE_TEST_SEEDS");
  if (const char* const percent = std::getenv("PRIMCACHE_TEST_PERCENT"))
    count = (count * std::stoi(percent) + 99) / 100;
  int first = 0;
  if (search != nullptr) {
    const std::string_view range = search;
    const size_t dash = range.find('-');
    if (dash != std::string_view::npos) first = std::stoi(search);
    count = std::stoi(std::string(range.substr(dash + 1)));
  }
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int seed = first; seed < count; ++seed) {
    if (search != nullptr)
      std::cout << "trying seed " << seed << '\n' << std::flush;
    const int failures = result.total_part_count();
    Sampler sampler(seed);
    sampler.spoils = seed % 4 == 3;
    trial(sampler, context);
    if (result.total_part_count() == failures) continue;
    std::cout << "seed " << seed << ", with tensors" << sampler.Story() << '\n';
    if (search == nullptr) return;
  }
}

}  // namespace primcache::test
