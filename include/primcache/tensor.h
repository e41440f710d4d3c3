// Tensors: a description (type, dims, layout) and a view of the caller's
// buffer. Nothing here owns or copies data.
//
// These are plain values, which any number of threads may read at once.
// Constructors never fail. Instead, each op checks its tensors and returns an
// error that says what is wrong.

#ifndef PRIMCACHE_TENSOR_H_
#define PRIMCACHE_TENSOR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

namespace primcache {
namespace internal {
class Registration;
}  // namespace internal
#pragma GCC visibility push(default)

enum class DataType : uint8_t {
  kNone,  // Marks an optional tensor that was left out.
  kF32,
  kF16,
  kBf16,
  kS32,
  kS8,
  kU8,
  kS4,  // Two values in each byte, the first in the low four bits.
  kU4,
};

constexpr int BitWidth(DataType type) {
  constexpr int kBits[] = {0, 32, 16, 16, 32, 8, 8, 4, 4};
  const auto index = static_cast<size_t>(type);
  return index < std::size(kBits) ? kBits[index] : 0;
}

inline constexpr int kMaxRank = 8;

// A short list of sizes. If given more than kMaxRank values, it keeps kMaxRank
// + 1 of them, so that ops can see that the list is too long and refuse it.
class Dims {
 public:
  // Leaves unused values uninitialized: zeroing them for an op's three tensors
  // would cost as much as the whole cache look-up.
  constexpr Dims() {
    if (!std::is_constant_evaluated()) return;
    for (int i = 0; i <= kMaxRank; ++i) values_[i] = 0;
  }
  constexpr Dims(std::initializer_list<int64_t> values) : Dims() {
    for (int64_t value : values) push_back(value);
  }
  // From any container of integers.
  template <typename Range>
    requires std::is_integral_v<std::remove_cvref_t<
        decltype(*std::begin(std::declval<const Range&>()))>>
  constexpr Dims(const Range& values) : Dims() {
    for (auto value : values) push_back(static_cast<int64_t>(value));
  }

  constexpr void push_back(int64_t value) {
    if (size_ <= kMaxRank) values_[size_++] = value;
  }
  constexpr int size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr int64_t operator[](int i) const { return values_[i]; }
  constexpr int64_t& operator[](int i) { return values_[i]; }
  constexpr const int64_t* begin() const { return values_; }
  constexpr const int64_t* end() const { return values_ + size_; }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  int size_ = 0;
  union {  // So that copying the unwritten values is defined.
    int64_t values_[kMaxRank + 1];
  };
};

// Where each element of a tensor lies in its buffer. Dims keep their logical
// order (N, C, H, W for an image) whatever the layout.
class Layout {
 public:
  enum class Kind : uint8_t {
    kPlain,
    kTransposed,
    kChannelsLast,
    kStrided,
    kTag,
    kAny,
  };

  // Dense and row-major.
  constexpr Layout() {}  // Not defaulted, or `Layout{}` would clear it all.
  // Dense, with the last two dims swapped in memory.
  static constexpr Layout Transposed() { return {Kind::kTransposed, {}}; }
  // Dense, with dim 1 innermost: NHWC for an image.
  static constexpr Layout ChannelsLast() { return {Kind::kChannelsLast, {}}; }
  // One stride for each dim, in elements. An input's stride may be 0.
  static constexpr Layout Strided(const Dims& strides) {
    return {Kind::kStrided, strides};
  }
  // A oneDNN format tag, such as "acdb" or the blocked "aBcd8b". If a dim is
  // not a multiple of its block size, the tensor is padded, and the padding of
  // an input must hold zeros.
  static constexpr Layout Tag(std::string_view tag) {
    Layout layout(Kind::kTag, {});
    const size_t length = std::min<size_t>(tag.size(), size_t{8} * kMaxRank);
    for (size_t i = 0; i < length; ++i) {
      if (i % 8 == 0) layout.values_.push_back(0);
      layout.values_[static_cast<int>(i / 8)] |= static_cast<int64_t>(
          uint64_t{static_cast<uint8_t>(tag[i])} << (i % 8 * 8));
    }
    return layout;
  }
  // A placeholder that Describe() replaces with the fastest layout. A tensor
  // with real data cannot have this layout.
  static constexpr Layout Any() { return {Kind::kAny, {}}; }

  constexpr Kind kind() const { return kind_; }
  // Meaningful for kStrided only.
  constexpr const Dims& strides() const { return values_; }
  // Empty unless kind() is kTag.
  std::string tag() const;

  friend constexpr bool operator==(const Layout&, const Layout&) = default;

 private:
  friend struct LayoutWords;
  constexpr Layout(Kind kind, const Dims& values)
      : kind_(kind), values_(values) {}

  Kind kind_ = Kind::kPlain;
  // The strides, or the tag's characters packed eight to each value.
  Dims values_;
};

struct TensorDesc {
  DataType type = DataType::kNone;
  Dims dims = {};
  Layout layout = {};

  friend bool operator==(const TensorDesc&, const TensorDesc&) = default;
};

// The size of the buffer that `desc` needs, or an error if `desc` is invalid.
absl::StatusOr<size_t> ByteSize(const TensorDesc& desc);

// The DataType of a C++ element type. Specialise it for your own 16-bit float
// types.
template <typename T>
inline constexpr DataType kDataTypeOf = DataType::kNone;
template <>
inline constexpr DataType kDataTypeOf<float> = DataType::kF32;
template <>
inline constexpr DataType kDataTypeOf<int32_t> = DataType::kS32;
template <>
inline constexpr DataType kDataTypeOf<int8_t> = DataType::kS8;
template <>
inline constexpr DataType kDataTypeOf<uint8_t> = DataType::kU8;

namespace internal {

template <typename Range>
using ElementOf =
    std::remove_cvref_t<decltype(*std::data(std::declval<Range&>()))>;

// A vector, array or span of elements that have a DataType.
template <typename Range>
concept Elements = kDataTypeOf<ElementOf<Range>> != DataType::kNone;
template <typename Range>
concept WritableElements = Elements<Range> && requires(Range& range) {
  static_cast<void*>(std::data(range));
};

}  // namespace internal

// A view of memory that the caller owns.
struct Buffer {
  const void* data = nullptr;
  size_t bytes = 0;
  // Set by Weights only.
  const internal::Registration* registration = nullptr;
};

// A tensor that an op reads.
class ConstTensor {
 public:
  // An absent tensor, for an optional argument that is left out.
  constexpr ConstTensor() {}
  constexpr ConstTensor(const void* data, size_t bytes, const TensorDesc& desc)
      : buffer_{data, bytes}, desc_(desc) {}
  // `dims` is a list in braces, a Dims or any container of integers.
  template <internal::Elements Range,
            typename Sizes = std::initializer_list<int64_t>>
  constexpr ConstTensor(const Range& values, const Sizes& dims)
      : buffer_{std::data(values),
                std::size(values) * sizeof(internal::ElementOf<Range>)},
        desc_{kDataTypeOf<internal::ElementOf<Range>>, Dims(dims), Layout()} {}
  template <internal::Elements Range,
            typename Sizes = std::initializer_list<int64_t>>
  constexpr ConstTensor(const Range& values, const Sizes& dims,
                        const Layout& layout)
      : ConstTensor(values, dims) {
    desc_.layout = layout;
  }

  constexpr bool present() const {
    return desc_.type != DataType::kNone || data() != nullptr;
  }
  constexpr const void* data() const { return buffer_.data; }
  constexpr size_t bytes() const { return buffer_.bytes; }
  constexpr const Buffer& buffer() const { return buffer_; }
  constexpr const TensorDesc& desc() const { return desc_; }

 private:
  friend class Weights;

  Buffer buffer_;
  TensorDesc desc_;
};

// A tensor that an op may write.
class Tensor : public ConstTensor {
 public:
  constexpr Tensor() {}
  constexpr Tensor(void* data, size_t bytes, const TensorDesc& desc)
      : ConstTensor(data, bytes, desc) {}
  template <internal::WritableElements Range,
            typename Sizes = std::initializer_list<int64_t>>
  constexpr Tensor(Range&& values, const Sizes& dims)
      : ConstTensor(values, dims) {}
  template <internal::WritableElements Range,
            typename Sizes = std::initializer_list<int64_t>>
  constexpr Tensor(Range&& values, const Sizes& dims, const Layout& layout)
      : ConstTensor(values, dims, layout) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  constexpr void* data() const {
    return const_cast<void*>(ConstTensor::data());
  }
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_TENSOR_H_
