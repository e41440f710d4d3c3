// Paddle's OneDNNContext: blobs, per-thread settings and activations.
// Include primcache/paddle.h. Everything here is thread-safe.

#ifndef PRIMCACHE_PADDLE_CONTEXT_H_
#define PRIMCACHE_PADDLE_CONTEXT_H_

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "primcache/blobs.h"
#include "primcache/paddle/opaque.h"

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

// The stream that Paddle's kernels pass to execute(). A plain dnnl::primitive
// runs on it. A handler's primitive runs after the work on it, and has finished
// when execute() returns.
struct Stream : dnnl::stream {
  void wait() const {
    if (*this)
      dnnl::error::wrap_c_api(dnnl_stream_wait(get()),
                              "could not wait on the stream");
  }
};

class OneDNNContext;
using TensorNameMap = std::map<std::string, std::vector<std::string>>;

// The calling thread's settings, which OneDNNContext::tls() returns. The
// session, input shape and shape capacity are the same settings as in
// primcache/session.h.
class OneDNNContextThreadLocals {
 public:
  static constexpr size_t kONEDNNSessionID_Default = 0;
  static constexpr size_t kONEDNNSessionID_CacheClearing = -1;

  static void set_cur_onednn_session_id(size_t id) {
    set_cur_session_id(static_cast<SessionId>(id));
  }
  static size_t get_cur_onednn_session_id() {
    return static_cast<size_t>(get_cur_session_id());
  }
  // The same four, under the names that Paddle had before.
  static constexpr size_t kMKLDNNSessionID_Default = kONEDNNSessionID_Default;
  static constexpr size_t kMKLDNNSessionID_CacheClearing =
      kONEDNNSessionID_CacheClearing;
  static void set_cur_mkldnn_session_id(size_t id) {
    set_cur_onednn_session_id(id);
  }
  static size_t get_cur_mkldnn_session_id() {
    return get_cur_onednn_session_id();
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

  // Kept for the framework's kernels. Until it is set, it equals no layout.
  void set_cur_paddle_data_layout(Opaque layout) {
    layout_ = std::move(layout);
  }
  const Opaque& get_cur_paddle_data_layout() const { return layout_; }

  // These belong to OneDNNContext::Current(), or to the thread's StreamScope.
  static const dnnl::engine& get_engine();
  static Stream& get_stream();

  blobs::Name NameOf(std::string_view text, int part = 0) const {
    return {text, part, !tid_in_key_, executor_};
  }

 private:
  friend class OneDNNContext;

  std::weak_ptr<const OneDNNContext> current_;
  uint64_t current_id_ = 0;
  Opaque layout_;
  std::map<std::string, Opaque> attributes_;
  TensorNameMap inputs_;
  TensorNameMap outputs_;
  std::string key_suffix_;
  bool tid_in_key_ = true;
  const void* executor_ = nullptr;
};

class OneDNNContext {
 public:
  // `context` must outlive this object. All OneDNNContexts that wrap the same
  // context share its blobs.
  explicit OneDNNContext(Context& context = DefaultContext());
  // Handlers give `place` to the tensors that they allocate.
  OneDNNContext(Context& context, Opaque place);

  static OneDNNContextThreadLocals& tls();
  Context& context() const { return context_; }
  const Opaque& GetPlace() const { return place_; }
  // With no `bytes`, the tensor works out its size.
  template <typename T>
  T* Alloc(auto* tensor, size_t bytes = 0) const {
    return tensor->template mutable_data<T>(place_, bytes);
  }

  // Also makes this the thread's Current().
  const dnnl::engine& GetEngine() const {
    if (OneDNNContextThreadLocals& locals = tls(); locals.current_id_ != id_) {
      locals.current_ = self_;
      locals.current_id_ = id_;
    }
    return EngineOf(context_);
  }
  // The one whose GetEngine() this thread called last, if it still exists, or
  // else one over the default context. It serves the handlers that Paddle gives
  // only an engine.
  static const OneDNNContext& Current();

  // What the framework tells the calling thread's next kernel. A getter throws
  // if the name has not been set.
  static bool HasDnnAttr(const std::string& name) {
    return tls().attributes_.contains(name);
  }
  static const Opaque& GetDnnAttr(const std::string& name);
  static void SetDnnAttr(const std::string& name, Opaque value) {
    tls().attributes_[name] = std::move(value);
  }
  static const std::vector<std::string>& GetInputsName(
      const std::string& input);
  static const std::vector<std::string>& GetOutputsName(
      const std::string& output);
  static void SetInputsName(TensorNameMap names) {
    tls().inputs_ = std::move(names);
  }
  static void SetOutputsName(TensorNameMap names) {
    tls().outputs_ = std::move(names);
  }
  // Forgets the names too.
  static void ClearDnnAttr();

  // `bytes` is the memory that the blob keeps alive, which is charged to the
  // budget. It is worked out for oneDNN's objects, for strings and vectors, and
  // for a type that holds what this thread's handlers have made. A blob that
  // holds a primitive or a handler's objects is private to its thread.
  template <typename T>
  void SetBlob(std::string_view name, std::shared_ptr<T> data,
               std::optional<size_t> bytes = {}) const {
    if constexpr (!std::is_void_v<T>) {
      if (!bytes && data != nullptr) bytes = BytesOf(*data);
    }
    Error::ThrowIfNotOk(blobs::Set(context_, tls().NameOf(name),
                                   {std::move(data), &typeid(T)},
                                   bytes.value_or(0), HoldsOf<T>()));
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
  template <typename T>
  static constexpr bool kIsPlainList = requires(const T& list) {
    list.capacity();
    requires std::is_trivially_destructible_v<typename T::value_type>;
  };
  template <typename T>
  static constexpr blobs::Holds HoldsOf() {
    if (std::is_base_of_v<dnnl::primitive, T>) return blobs::Holds::kPrimitives;
    return std::is_trivially_destructible_v<T> || kIsPlainList<T> ||
                   std::is_same_v<T, dnnl::memory> ||
                   std::is_base_of_v<dnnl::primitive_desc_base, T>
               ? blobs::Holds::kData
               : blobs::Holds::kUnknown;
  }
  template <typename T>
  size_t BytesOf(const T& blob) const {
    if constexpr (std::is_same_v<T, dnnl::memory>) {
      return blob ? blob.get_desc().get_size() : 0;
    } else if constexpr (std::is_base_of_v<dnnl::primitive, T>) {
      const absl::StatusOr<size_t> bytes = blobs::BytesOf(context_, blob);
      Error::ThrowIfNotOk(bytes.status());
      return *bytes;
    } else if constexpr (std::is_base_of_v<dnnl::primitive_desc_base, T>) {
      return blobs::BytesOf(blob);
    } else if constexpr (kIsPlainList<T>) {
      return sizeof(T) + blob.capacity() * sizeof(typename T::value_type);
    } else {
      return sizeof(T);
    }
  }

  std::shared_ptr<void> GetBlobOfType(std::string_view name,
                                      const std::type_info& type) const;

  Context& context_;
  const Opaque place_;
  // Never reused.
  const uint64_t id_;
  // It owns nothing, and only tells threads when this object has gone.
  const std::shared_ptr<const OneDNNContext> self_{this, [](const void*) {}};
  std::atomic<size_t> blocked_clearings_{0};
};

// Appends the post-op for one of Paddle's `fuse_activation` names, with
// oneDNN's `alpha` and `beta` for it. If `name` is empty, all three come from
// the attributes fuse_activation, fuse_alpha and fuse_beta, and with no name
// there either, nothing is appended.
void AppendActivation(const OneDNNContext& dev_ctx, dnnl::post_ops& post_ops,
                      std::string_view name = "", float alpha = 0,
                      float beta = 0);

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_CONTEXT_H_
