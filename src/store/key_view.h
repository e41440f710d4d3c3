// Keys as the store sees them: opaque words, with a hash made by the caller.

#ifndef PRIMCACHE_STORE_KEY_VIEW_H_
#define PRIMCACHE_STORE_KEY_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace primcache::store {

struct KeyView {
  std::span<const uint64_t> words;
  uint64_t hash = 0;

  // Always in full: a hash collision is never a hit. Word by word, because a
  // wider load stalls on a key that was written a moment ago.
  friend bool operator==(const KeyView& a, const KeyView& b) {
    if (a.words.size() != b.words.size()) return false;
    uint64_t difference = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < a.words.size(); ++i) {
      difference |= a.words[i] ^ b.words[i];
    }
    return difference == 0;
  }
};

class StoredKey {
 public:
  StoredKey() = default;
  explicit StoredKey(KeyView key)
      : words_(key.words.begin(), key.words.end()), hash_(key.hash) {}

  KeyView view() const { return {words_, hash_}; }
  size_t bytes() const { return words_.size() * sizeof(uint64_t); }

 private:
  std::vector<uint64_t> words_;
  uint64_t hash_ = 0;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_KEY_VIEW_H_
