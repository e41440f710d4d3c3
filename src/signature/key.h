// A key is a signature written as a run of 64-bit words. A typed call writes
// one directly, without allocating; on a miss the signature is read back out of
// it. So whatever the primitive is made from was in the key.
//
// After the op kind come records: a header word, then the words it announces.
// Keys never leave the process, so the encoding is free to change.

#ifndef PRIMCACHE_SIGNATURE_KEY_H_
#define PRIMCACHE_SIGNATURE_KEY_H_

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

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

// The first byte of a header, if that is not a Field.
enum class Record : uint8_t { kEnd = 0xfd, kPostOp, kOperand };

// Turns the parts of a signature into records. `Sink` derives from this, and
// has Put(header, lists...) and AddText(text).
template <typename Sink>
class KeyEncoder {
 public:
  [[gnu::always_inline]] void AddOperand(Arg arg, const TensorDesc& desc,
                                         bool registered = false) {
    const uint64_t header = Byte(Record::kOperand, 0) | Byte(arg, 1) |
                            Byte(desc.type, 2) | Byte(desc.dims.size(), 3);
    if (desc.layout.kind() == Layout::Kind::kPlain && !registered) [[likely]] {
      return sink().Put(header, desc.dims);
    }
    const Dims& layout = LayoutWords::Of(desc.layout);
    sink().Put(header | Byte(desc.layout.kind(), 4) | Byte(layout.size(), 5) |
                   Byte(registered, 6),
               desc.dims, layout);
  }

  [[gnu::always_inline]] void AddPostOp(const PostOpDesc& post_op) {
    sink().Put(Byte(Record::kPostOp, 0) | Byte(post_op.algorithm, 1),
               std::array{Word(post_op.alpha) | Word(post_op.beta) << 32});
  }

  // `value` has the type of the field's member in Signature.
  template <typename T>
  [[gnu::always_inline]] void AddField(Field field, const T& value) {
    if constexpr (std::is_class_v<T>) {
      sink().Put(Byte(field, 0) | Byte(value.size(), 1), value);
    } else {
      sink().Put(Byte(field, 0) | Byte(1, 1), std::array{value});
    }
  }

  // Ends the signature. What follows says where it runs, and is not decoded.
  // `bits` are 56 free bits for that.
  [[gnu::always_inline]] void EndSignature(uint64_t bits) {
    Add(Byte(Record::kEnd, 0) | bits << 8);
  }
  [[gnu::always_inline]] void Add(uint64_t word) { sink().Put(word); }

 protected:
  template <typename T>
  static uint64_t Word(T value) {
    if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<uint32_t>(value);
    } else {
      return static_cast<uint64_t>(value);
    }
  }
  static size_t WordsIn(std::string_view text) { return (text.size() + 7) / 8; }

 private:
  friend Sink;
  KeyEncoder() = default;

  template <typename T>
  static uint64_t Byte(T value, int position) {
    return static_cast<uint64_t>(value) << (8 * position);
  }
  Sink& sink() { return static_cast<Sink&>(*this); }
};

class Key : public KeyEncoder<Key> {
 public:
  explicit Key(OpKind kind) { Add(static_cast<uint64_t>(kind)); }
  explicit Key(const Signature& signature);
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;

  void AddText(std::string_view text) {
    uint64_t* out = Extend(1 + WordsIn(text));
    out[WordsIn(text)] = 0;
    out[0] = text.size();
    if (!text.empty()) std::memcpy(out + 1, text.data(), text.size());
  }

  OpKind kind() const { return static_cast<OpKind>(words_[0]); }
  std::span<const uint64_t> words() const { return {words_, end_}; }

  // The multiplications do not depend on each other, so a key of a dozen words
  // hashes in about as many cycles.
  uint64_t Hash() const {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    uint64_t hash = words().size();
    for (uint64_t word : words()) hash = std::rotl(hash, 23) ^ (word * kOdd);
    hash = (hash ^ (hash >> 32)) * kOdd;
    return hash ^ (hash >> 29);
  }

  // The signature in the words of a key.
  static Signature Decode(std::span<const uint64_t> words);

 private:
  friend KeyEncoder;
  static constexpr size_t kInlineWords = 96;

  template <typename... Lists>
  void Put(uint64_t header, const Lists&... lists) {
    uint64_t* out = Extend((size_t{1} + ... + lists.size()));
    *out++ = header;
    ((out = Copy(lists, out)), ...);
  }
  static uint64_t* Copy(const auto& list, uint64_t* out) {
    for (const auto item : list) *out++ = Word(item);
    return out;
  }
  uint64_t* Extend(size_t count) {
    if (count > static_cast<size_t>(limit_ - end_)) [[unlikely]] {
      Grow(count);
    }
    return std::exchange(end_, end_ + count);
  }
  void Grow(size_t count);

  uint64_t* words_ = inline_;
  uint64_t* end_ = inline_;
  uint64_t* limit_ = inline_ + kInlineWords;
  std::unique_ptr<uint64_t[]> spilled_;
  uint64_t inline_[kInlineWords];
};

// Takes what a Key would, and writes nothing: it compares each word with a key
// that exists. A header that matches announces the words behind it, so nothing
// is read past that key's end.
class KeyMatcher : public KeyEncoder<KeyMatcher> {
 public:
  [[gnu::always_inline]] KeyMatcher(const uint64_t* key, OpKind kind)
      : next_(key) {
    Add(static_cast<uint64_t>(kind));
  }

  [[gnu::always_inline]] void AddText(std::string_view text) {
    Add(text.size());
    if (!matches() || text.empty()) return;
    if (std::memcmp(next_, text.data(), text.size()) != 0) return Fail();
    next_ += WordsIn(text);
  }

  // Whether the key starts with all that was added.
  bool matches() const { return difference_ == 0; }
  [[gnu::always_inline]] void Fail() {
    difference_ = 1;
    next_ = kNoRecord;
  }

 private:
  friend KeyEncoder;
  // No header has this value, but a session's ID may.
  static constexpr uint64_t kNoRecord[] = {uint64_t{1} << 63,
                                           uint64_t{1} << 63};

  template <typename... Lists>
  [[gnu::always_inline]] void Put(uint64_t header, const Lists&... lists) {
    if (*next_ != header) [[unlikely]] {
      return Fail();
    }
    ++next_;
    (Compare(lists), ...);
  }
  [[gnu::always_inline]] void Compare(const auto& list) {
    for (const auto item : list) difference_ |= *next_++ ^ Word(item);
  }
  // The usual ranks take no loop.
  [[gnu::always_inline]] void Compare(const Dims& dims) {
    const auto size = static_cast<uint32_t>(dims.size());
    const uint64_t* const words = std::exchange(next_, next_ + size);
    const auto differs = [&](uint32_t i) {
      return words[i] ^ Word(dims.begin()[i]);
    };
    if (size == 0) return;
    difference_ |= differs(0) | differs(size - 1);
    if (size <= 2) return;
    difference_ |= differs(1) | differs(size - 2);
    for (uint32_t i = 2; i < size - 2; ++i) difference_ |= differs(i);
  }

  const uint64_t* next_;
  uint64_t difference_ = 0;
};

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_KEY_H_
