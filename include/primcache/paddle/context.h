// Paddle's OneDNNContext: blobs, per-thread settings, keys and activations.
// Include primcache/paddle.h. Everything here is thread-safe.

#ifndef PRIMCACHE_PADDLE_CONTEXT_H_
#define PRIMCACHE_PADDLE_CONTEXT_H_

#include <atomic>
#include <charconv>
#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "primcache/blobs.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

class Error : public std::runtime_error {
 public:
  explicit Error(absl::Status status)
      : std::runtime_error(std::string(status.message())),
        status_(std::move(status)) {}
  const absl::Status& status() const { return status_; }

  static void ThrowIfNotOk(const absl::Status& status) {
    if (!status.ok()) throw Error(status);
  }

 private:
  absl::Status status_;
};

// A placeholder for the dnnl::stream that Paddle's kernels pass to execute(). A
// primitive really runs on the stream that its context uses for the calling
// thread, and has finished when execute() returns.
struct Stream {
  void wait() const {}
};

// The calling thread's settings, which OneDNNContext::tls() returns. The
// session, input shape and shape capacity are the same settings as in
// primcache/session.h.
class OneDNNContextThreadLocals {
 public:
  static constexpr size_t kMKLDNNSessionID_Default = 0;
  static constexpr size_t kMKLDNNSessionID_CacheClearing = -1;

  static void set_cur_mkldnn_session_id(size_t id) {
    set_cur_session_id(static_cast<SessionId>(id));
  }
  static size_t get_cur_mkldnn_session_id() {
    return static_cast<size_t>(get_cur_session_id());
  }
  static void set_cur_input_shape_str(std::string_view shape) {
    set_cur_input_shape(shape);
  }
  static void set_cur_input_shape_cache_capacity(int capacity) {
    set_cur_shape_capacity(capacity > 0 ? capacity : 1);
  }

  // CreateKey() appends this suffix to each key.
  void set_key_suffix(std::string suffix) { key_suffix_ = std::move(suffix); }
  const std::string& get_key_suffix() const { return key_suffix_; }

  // In the default session, makes this thread share its blobs with every other
  // thread that has called this method.
  void disable_tid_in_key() { tid_in_key_ = false; }
  bool is_tid_used_in_key() const { return tid_in_key_; }

  // Blobs stored from now on belong to this executor, for ResetBlobMap().
  void set_curr_exec(const void* executor) { executor_ = executor; }
  const void* get_curr_exec() const { return executor_; }

  static Stream& get_stream();

  blobs::Name NameOf(std::string_view text, int part = 0) const {
    return {text, part, !tid_in_key_, executor_};
  }

 private:
  std::string key_suffix_;
  bool tid_in_key_ = true;
  const void* executor_ = nullptr;
};

class OneDNNContext {
 public:
  // `context` must outlive this object. All OneDNNContexts that wrap the same
  // context share its blobs.
  explicit OneDNNContext(Context& context = DefaultContext());

  static OneDNNContextThreadLocals& tls();
  Context& context() const { return context_; }
  const dnnl::engine& GetEngine() const { return EngineOf(context_); }

  // `bytes` is the memory that the blob keeps alive, which is charged to the
  // budget. It defaults to the buffer's size for a dnnl::memory, and to
  // sizeof(T) for other types.
  template <typename T>
  void SetBlob(std::string_view name, std::shared_ptr<T> data,
               std::optional<size_t> bytes = {}) const {
    if constexpr (std::is_same_v<T, dnnl::memory>) {
      if (!bytes && data != nullptr && *data)
        bytes = data->get_desc().get_size();
    } else if constexpr (!std::is_void_v<T>) {
      if (!bytes) bytes = sizeof(T);
    }
    Error::ThrowIfNotOk(blobs::Set(context_, tls().NameOf(name),
                                   {std::move(data), &typeid(T)},
                                   bytes.value_or(0)));
  }

  // Returns null if no blob has this name. Throws if the blob was stored with a
  // type other than T, unless T is void.
  template <typename T = void>
  std::shared_ptr<T> GetBlob(std::string_view name) const {
    return std::static_pointer_cast<T>(GetBlobOfType(name, typeid(T)));
  }

  // Frees the blobs and handler primitives of `executor`, or of all executors
  // if it is null. The primitives of typed ops stay cached.
  void ResetBlobMap(const void* executor = nullptr);
  // Each call makes one later ResetBlobMap() do nothing.
  void BlockNextCacheClearing() { ++blocked_clearings_; }

  // The number of input shapes that have a blob in the current session.
  size_t GetShapeBlobSize() const { return blobs::Count(context_).shapes; }
  // The number of blobs and handler primitives, in all sessions.
  size_t GetCachedObjectsNumber() const { return blobs::Count(context_).blobs; }

 private:
  std::shared_ptr<void> GetBlobOfType(std::string_view name,
                                      const std::type_info& type) const;

  Context& context_;
  std::atomic<size_t> blocked_clearings_{0};
};

template <typename T>
void AppendKey(std::string* key, const T& value);

namespace internal {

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

// Appends a string, a number, an enum or a container of those to `key`. Values
// are delimited, so that (1, 23) and (12, 3) make different keys.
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

// Appends the post-op for one of Paddle's `fuse_activation` names. An empty
// name appends nothing. If `alpha` or `beta` is left out, it takes the default
// of Paddle's op with that name.
void AppendActivation(dnnl::post_ops& post_ops, std::string_view name,
                      std::optional<float> alpha = {},
                      std::optional<float> beta = {});

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_CONTEXT_H_
