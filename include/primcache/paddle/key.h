// Paddle's functions that build a key. Include primcache/paddle.h. They are
// thread-safe.

#ifndef PRIMCACHE_PADDLE_KEY_H_
#define PRIMCACHE_PADDLE_KEY_H_

#include <charconv>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "primcache/paddle/context.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

template <typename T>
void AppendKey(std::string* key, const T& value);

namespace internal {

// Appends all of a descriptor that oneDNN lets a program read.
void AppendLayout(std::string& key, const dnnl::memory::desc& desc);
// Appends text that no other living thread would.
void AppendThread(std::string& key);

// Buffers characters, so that a key is built with few string appends.
class KeyText {
 public:
  explicit KeyText(std::string& key) : key_(key) {}

  template <typename T>
  void Add(const T& value) {
    // A program may have specialised AppendKey() for a type of its own.
    if constexpr (std::is_arithmetic_v<T> || std::is_array_v<T> ||
                  std::is_same_v<T, std::string>) {
      AddAsUsual(value);
    } else {
      Flush();
      AppendKey(&key_, value);
    }
  }
  template <typename T>
  void AddAsUsual(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      Add(std::string_view(value).size());
      AddCharacters(value);
    } else if constexpr (std::is_same_v<T, dnnl::memory::desc>) {
      Flush();
      AppendLayout(key_, value);
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      Add(static_cast<int64_t>(value));
    } else if constexpr (std::is_arithmetic_v<T>) {
      if (size_ > kRoom - kLongestNumber) Flush();
      char* const end =
          std::to_chars(held_ + size_, held_ + kRoom - 1, value).ptr;
      *end = ',';
      size_ = end + 1 - held_;
    } else {
      for (const auto& item : value) Add(item);
      AddCharacters(";");
    }
  }
  void AddCharacters(std::string_view text) {
    if (text.size() <= kRoom - size_) {
      size_ += text.copy(held_ + size_, text.size());
      return;
    }
    // `text` may be a part of the key itself.
    key_.append(std::string(held_, std::exchange(size_, 0)).append(text));
  }
  void Flush() { key_.append(held_, std::exchange(size_, 0)); }

 private:
  static constexpr size_t kRoom = 256;
  static constexpr size_t kLongestNumber = 48;

  std::string& key_;
  size_t size_ = 0;
  char held_[kRoom];
};

}  // namespace internal

// Appends a string, a number, an enum, a memory descriptor or a container of
// those to `key`. Values are delimited, so that (1, 23) and (12, 3) make
// different keys.
template <typename T>
void AppendKey(std::string* key, const T& value) {
  internal::KeyText text(*key);
  text.AddAsUsual(value);
  text.Flush();
}

template <typename... Parts>
std::string CreateKey(const OneDNNContext&, const Parts&... parts) {
  std::string key;
  internal::KeyText text(key);
  (text.Add(parts), ...);
  text.AddCharacters(OneDNNContext::tls().get_key_suffix());
  text.Flush();
  return key;
}

// Makes `key` the calling thread's own in every session, unless the thread has
// called disable_tid_in_key(). Use it for a blob that a kernel writes to.
inline std::string ExtendKeyWithThreadInfoIfNeeded(const OneDNNContext&,
                                                   std::string key) {
  if (OneDNNContext::tls().is_tid_used_in_key()) internal::AppendThread(key);
  return key;
}

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_KEY_H_
