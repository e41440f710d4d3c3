// A key is a signature written as a run of 64-bit words. A typed call writes
// one directly, without allocating; on a miss the signature is read back out of
// it. So whatever the primitive is made from was in the key.
//
// After the op kind come records: a header word, then the words it announces.
// Keys never leave the process, so the encoding is free to change.

#ifndef PRIMCACHE_SIGNATURE_KEY_H_
#define PRIMCACHE_SIGNATURE_KEY_H_

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

#include "primcache/signature.h"
#include "signature/fields.h"

namespace primcache {

// A layout as the key holds it.
struct LayoutWords {
  static const Dims& Of(const Layout& layout) { return layout.values_; }
  static Layout Make(Layout::Kind kind, const Dims& words) {
    return {kind, words};
  }
};

class Key {
 public:
  explicit Key(OpKind kind) { Add(static_cast<uint64_t>(kind)); }
  explicit Key(const Signature& signature);
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  [[gnu::always_inline]] void AddOperand(Arg arg, const TensorDesc& desc,
                                         bool registered = false) {
    const Dims& layout = LayoutWords::Of(desc.layout);
    uint64_t* out = Extend(1 + desc.dims.size() + layout.size());
    *out++ = kOperand | Byte(arg, 1) | Byte(desc.type, 2) |
             Byte(desc.dims.size(), 3) | Byte(desc.layout.kind(), 4) |
             Byte(layout.size(), 5) | Byte(registered, 6);
    for (int64_t dim : desc.dims) *out++ = dim;
    for (int64_t word : layout) *out++ = word;
  }

  void AddPostOp(const PostOpDesc& post_op) {
    uint64_t* out = Extend(2);
    out[0] = kPostOp | Byte(post_op.algorithm, 1);
    out[1] = Word(post_op.alpha) | Word(post_op.beta) << 32;
  }

  // `value` has the type of the field's member in Signature.
  template <typename T>
  void AddField(Field field, const T& value) {
    if constexpr (std::is_class_v<T>) {
      uint64_t* out = Extend(1 + value.size());
      *out++ = Byte(field, 0) | static_cast<uint64_t>(value.size()) << 8;
      for (auto item : value) *out++ = Word(item);
    } else {
      uint64_t* out = Extend(2);
      out[0] = Byte(field, 0) | Byte(1, 1);
      out[1] = Word(value);
    }
  }

  // Ends the signature. What follows says where it runs, and is not decoded.
  // `bits` are 56 free bits for that.
  void EndSignature(uint64_t bits) { Add(kEnd | bits << 8); }
  void Add(uint64_t word) { *Extend(1) = word; }
  void AddText(std::string_view text);

  OpKind kind() const { return static_cast<OpKind>(words_[0]); }
  std::span<const uint64_t> words() const { return {words_, size_}; }

  // The multiplications do not depend on each other, so a key of a dozen words
  // hashes in about as many cycles.
  uint64_t Hash() const {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    uint64_t hash = size_;
    for (uint64_t word : words()) hash = std::rotl(hash, 23) ^ (word * kOdd);
    hash = (hash ^ (hash >> 32)) * kOdd;
    return hash ^ (hash >> 29);
  }

  // The signature in the words of a key.
  static Signature Decode(std::span<const uint64_t> words);

 private:
  // Other headers start with a Field.
  static constexpr uint64_t kOperand = 0xff;
  static constexpr uint64_t kPostOp = 0xfe;
  static constexpr uint64_t kEnd = 0xfd;
  static constexpr uint32_t kInlineWords = 96;

  template <typename T>
  static uint64_t Byte(T value, int position) {
    return static_cast<uint64_t>(value) << (8 * position);
  }
  template <typename T>
  static uint64_t Word(T value) {
    if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<uint32_t>(value);
    } else {
      return static_cast<uint64_t>(value);
    }
  }

  uint64_t* Extend(size_t count) {
    if (size_ + count > capacity_) [[unlikely]] {
      Grow(count);
    }
    uint64_t* out = words_ + size_;
    size_ += static_cast<uint32_t>(count);
    return out;
  }
  void Grow(size_t count);

  uint64_t* words_ = inline_;
  uint32_t size_ = 0;
  uint32_t capacity_ = kInlineWords;
  std::unique_ptr<uint64_t[]> spilled_;
  uint64_t inline_[kInlineWords];
};

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_KEY_H_
