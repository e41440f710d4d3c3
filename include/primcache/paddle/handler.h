// Paddle's OneDNNHandlerT and OneDNNHandlerNoCachingT. Include
// primcache/paddle.h.
//
// Use a handler, and anything that it returns, only on the thread that made the
// handler. Threads share primitives but never memory objects, so threads in one
// session cannot redirect each other's buffers.

#ifndef PRIMCACHE_PADDLE_HANDLER_H_
#define PRIMCACHE_PADDLE_HANDLER_H_

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "primcache/paddle/executable.h"
#include "primcache/paddle/key.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

// The part of OneDNNHandlerT that does not depend on its template arguments.
class HandlerBase {
 public:
  Executable AcquireForwardPrimitive() const { return ExecutableOf(kForward); }
  Executable AcquireBackwardPrimitive() const {
    return ExecutableOf(kBackward);
  }
  Executable AcquireBackwardWeightsPrimitive() const {
    return ExecutableOf(kBackwardWeights);
  }

 protected:
  enum Pass { kForward, kBackward, kBackwardWeights };

  HandlerBase(const OneDNNContext& dev_ctx, std::string key)
      : dev_ctx_(dev_ctx),
        engine_(dev_ctx.GetEngine()),
        place_(dev_ctx.GetPlace()),
        key_(std::move(key)),
        shared_size_(key_.size()) {}
  // Without a `key`, nothing is cached under one.
  HandlerBase(const OneDNNContext& dev_ctx, const dnnl::engine& engine,
              Opaque place, const std::string* key);

  // Returns a memory object over `data` or, without `data`, over a new buffer.
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           const void* data) const;
  MemoryPointer AcquireMemoryFromPrimitive(
      const dnnl::memory::desc& desc) const;

  // The same two, but cached for this thread under the key and `suffix`.
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           const void* data,
                                           const std::string& suffix) const;
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           const std::string& suffix) const;
  // A string literal is a suffix. Any other array of char, and any pointer, is
  // a buffer.
  template <typename Char, size_t Size>
    requires std::is_same_v<Char, const char>
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           Char (&suffix)[Size]) const {
    return AcquireMemoryFromPrimitive(desc, std::string(suffix));
  }
  // Null unless this thread has cached one under `suffix` that is still there.
  // A suffix that ends in "_target" also finds persistent weights or a bias.
  MemoryPointer AcquireMemory(std::string_view suffix) const;
  MemoryPointer AcquireMemoryFromPrimitive(std::string_view suffix) const {
    return AcquireMemory(suffix);
  }
  void CacheMemory(std::string_view suffix, const MemoryPointer& memory) const;

  // Returns `data`, which has the layout `user`, in the layout `target`. It is
  // reordered only if the two differ. Set `is_persistent` for constant weights:
  // the result is then cached as a blob under the handler's key and `suffix`,
  // and `data` is read only when that blob is not in the cache.
  MemoryPointer AcquireMemoryWithReorder(const dnnl::memory::desc& user,
                                         const dnnl::memory::desc& target,
                                         const void* data,
                                         std::string_view suffix,
                                         bool is_persistent = false) const;
  // Converts `from` into `to`, with a cached primitive.
  void AcquireReorder(const MemoryPointer& from, const MemoryPointer& to) const;

  // The remaining methods are for OneDNNHandlerT's own use.
  struct Conversion {
    bool persistent = false;
    // If set, it gives the values to read in place of the caller's.
    std::function<std::shared_ptr<const void>()> rearrange = {};
    // If there are any, they multiply the values.
    std::span<const float> scales = {};
    int mask = 0;
  };
  MemoryPointer Convert(const dnnl::memory::desc& user,
                        const dnnl::memory::desc& target, const void* data,
                        std::string_view suffix, const Conversion& how) const;
  bool Find(Pass pass);
  void Make(Pass pass, PrimitiveFactory factory);
  // This thread's copy of the pass's primitive_desc. Null until it is stored.
  std::shared_ptr<void>& DescriptorOf(Pass pass) const;
  const Primitive& PrimitiveOf(Pass pass) const {
    if (const std::optional<Primitive>& primitive = primitives_[pass])
      return *primitive;
    ThrowUndescribed(pass);
  }
  // Checks the size of `buffer`, and returns this thread's memory object for
  // `argument`, pointed at that buffer.
  MemoryPointer Point(Pass pass, int argument,
                      std::span<const std::byte> buffer) const;

  const OneDNNContext& dev_ctx_;
  const dnnl::engine& engine_;
  const Opaque place_;
  const std::string key_;

 private:
  struct Frame;

  // The key without the thread. Throws if the handler has none.
  std::string_view SharedKey() const;
  std::string OwnKey(std::string_view suffix) const;
  void Keep(std::string_view suffix, const MemoryPointer& memory,
            size_t bytes) const;
  MemoryPointer Persistent(std::string_view suffix) const;

  Executable ExecutableOf(Pass pass) const {
    return {dev_ctx_.context(), PrimitiveOf(pass)};
  }
  void Hold(Pass pass, Primitive&& primitive);
  [[gnu::noinline]] MemoryPointer PointAnew(
      Pass pass, int argument, std::span<const std::byte> buffer) const;
  [[noreturn, gnu::cold]] void ThrowUndescribed(Pass pass) const;
  [[noreturn, gnu::cold]] void ThrowTooShort(int argument, size_t has,
                                             size_t needs) const;

  const std::optional<size_t> shared_size_;
  std::optional<Primitive> primitives_[3];
  // Each frame is owned by the primitive of the same pass.
  Frame* frames_[3] = {};
};

// The template argument for a backward pass that a handler does not have.
struct onednn_dummy_primitive {
  struct primitive_desc {};
};

template <typename Tensor, typename Element>
concept HoldsElements =
    requires(const Tensor& tensor) { tensor.template data<Element>(); };

// Derive from this class as in Paddle: if isCached() is false, describe the op
// with AcquireForwardPrimitiveDescriptor(). The key must include every value
// that the arguments of that call depend on.
template <typename T, typename TForward,
          typename TBackward = onednn_dummy_primitive,
          typename TBackwardWeights = onednn_dummy_primitive>
class OneDNNHandlerT : public HandlerBase {
 public:
  OneDNNHandlerT(const OneDNNContext& dev_ctx, std::string key)
      : HandlerBase(dev_ctx, std::move(key)) {}
  // Paddle's own form. `key_` then names the thread too, as in Paddle, but
  // threads still share the primitives.
  OneDNNHandlerT(const OneDNNContext& dev_ctx, const dnnl::engine& engine,
                 Opaque place, const std::string& key)
      : HandlerBase(dev_ctx, engine, std::move(place), &key) {}

  // These take the framework's tensors. An input needs data<T>(), and an output
  // mutable_data<T>(place, bytes).
  template <HoldsElements<T> Tensor>
  MemoryPointer AcquireSrcMemory(const Tensor* src) const {
    return AcquireMemoryFromPrimitive(DescOf(kForward, DNNL_ARG_SRC),
                                      src->template data<T>());
  }
  template <typename Element = T, HoldsElements<Element> Tensor>
    requires(!std::is_const_v<Tensor>)
  MemoryPointer AcquireDstMemory(Tensor* dst) const {
    return Allocate<Element>(dst, DescOf(kForward, DNNL_ARG_DST));
  }

  // Each buffer must be in the layout that the primitive descriptor expects.
  MemoryPointer AcquireSrcMemory(std::span<const T> src) const {
    return Point(kForward, DNNL_ARG_SRC, std::as_bytes(src));
  }
  template <typename Element = T>
  MemoryPointer AcquireWeightsMemory(
      std::type_identity_t<std::span<const Element>> weights) const {
    return Point(kForward, DNNL_ARG_WEIGHTS, std::as_bytes(weights));
  }
  template <typename Element = T>
  MemoryPointer AcquireDstMemory(
      std::type_identity_t<std::span<Element>> dst) const {
    return Point(kForward, DNNL_ARG_DST, std::as_bytes(dst));
  }
  // Allocates a new buffer for dst.
  template <typename Element = T>
  MemoryPointer AcquireDstMemory() const {
    return AcquireMemoryFromPrimitive(DescOf(kForward, DNNL_ARG_DST));
  }
  MemoryPointer AcquireDiffDstMemory(std::span<const T> diff_dst) const {
    return Point(kBackward, DNNL_ARG_DIFF_DST, std::as_bytes(diff_dst));
  }
  MemoryPointer AcquireDiffSrcMemory(std::span<T> diff_src) const {
    return Point(kBackward, DNNL_ARG_DIFF_SRC, std::as_bytes(diff_src));
  }
  MemoryPointer AcquireDiffWeightsMemory(std::span<T> diff_weights) const {
    return Point(kBackwardWeights, DNNL_ARG_DIFF_WEIGHTS,
                 std::as_bytes(diff_weights));
  }

 protected:
  // For OneDNNHandlerNoCachingT.
  OneDNNHandlerT(const dnnl::engine& engine, Opaque place)
      : HandlerBase(OneDNNContext::Current(), engine, std::move(place),
                    nullptr) {}

  // As in HandlerBase. `rearrange` first makes other values of `data`. If T is
  // an 8-bit integer and the layouts differ, the reorder multiplies by
  // `scales`.
  template <typename F = T>
  MemoryPointer AcquireMemoryWithReorder(
      const dnnl::memory::desc& user, const dnnl::memory::desc& target,
      const void* data, std::string_view suffix, bool is_persistent = false,
      const std::function<std::shared_ptr<F>(const F*)>& rearrange = {},
      const std::vector<float>& scales = {}, int mask = 0) const {
    Conversion how = {.persistent = is_persistent, .mask = mask};
    if (rearrange)
      how.rearrange = [&] { return rearrange(static_cast<const F*>(data)); };
    if (std::is_same_v<T, int8_t> || std::is_same_v<T, uint8_t>)
      how.scales = scales;
    return Convert(user, target, data, suffix, how);
  }

  // Once these have found a primitive, the handler can keep using it even if
  // the cache evicts it.
  bool isCached() { return Find(kForward) && Load(kForward, fwd_pd_); }
  bool isBwdCached() {
    bool cached = isCached() && Find(kBackward) && Load(kBackward, bwd_pd_);
    if constexpr (!std::is_same_v<TBackwardWeights, onednn_dummy_primitive>) {
      cached =
          cached && Find(kBackwardWeights) && Load(kBackwardWeights, bwd_w_pd_);
    }
    return cached;
  }

  // The arguments are those of the primitive_desc's constructor, without the
  // engine or the hint. Attributes, if any, come first.
  template <typename... Args>
  void AcquireForwardPrimitiveDescriptor(const Args&... args) {
    Describe(kForward, fwd_pd_, args...);
  }
  template <typename... Args>
  void AcquireBackwardPrimitiveDescriptor(const Args&... args) {
    Describe(kBackward, bwd_pd_, args..., Hint());
  }
  template <typename... Args>
  void AcquireBackwardWeightsPrimitiveDescriptor(const Args&... args) {
    Describe(kBackwardWeights, bwd_w_pd_, args..., Hint());
  }

  std::shared_ptr<typename TForward::primitive_desc> fwd_pd_;
  std::shared_ptr<typename TBackward::primitive_desc> bwd_pd_;
  std::shared_ptr<typename TBackwardWeights::primitive_desc> bwd_w_pd_;

 private:
  dnnl::memory::desc DescOf(Pass pass, int argument) const {
    return PrimitiveOf(pass).ArgumentDesc(argument);
  }
  template <typename Element>
  MemoryPointer Allocate(auto* tensor, const dnnl::memory::desc& desc) const {
    return AcquireMemoryFromPrimitive(
        desc, tensor->template mutable_data<Element>(place_, desc.get_size()));
  }

  const typename TForward::primitive_desc& Hint() const {
    PrimitiveOf(kForward);
    return *fwd_pd_;
  }

  template <typename Descriptor>
  bool Load(Pass pass, std::shared_ptr<Descriptor>& descriptor) {
    std::shared_ptr<void>& kept = DescriptorOf(pass);
    if (kept == nullptr) {
      // This constructor copies what it is given.
      kept = std::make_shared<Descriptor>(
          const_cast<dnnl_primitive_desc_t>(PrimitiveOf(pass).descriptor()));
    }
    descriptor = std::static_pointer_cast<Descriptor>(kept);
    return true;
  }

  template <typename Descriptor, typename First, typename... Rest>
  void Describe(Pass pass, std::shared_ptr<Descriptor>& descriptor,
                const First& first, const Rest&... rest) {
    Make(pass,
         [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
           if constexpr (std::is_same_v<First, dnnl::primitive_attr>) {
             attributes = internal::WithUserScratchpad(first);
             return Descriptor(engine, rest..., attributes);
           } else {
             return Descriptor(engine, first, rest..., attributes);
           }
         });
    Load(pass, descriptor);
  }
};

// A handler with no key. Its primitive is made anew each time, because a key
// that was guessed could give a wrong result. It runs on this thread's
// scratchpad, and is counted and profiled in OneDNNContext::Current().
template <typename T, typename TForward,
          typename TBackward = onednn_dummy_primitive,
          typename TBackwardWeights = onednn_dummy_primitive>
class OneDNNHandlerNoCachingT
    : public OneDNNHandlerT<T, TForward, TBackward, TBackwardWeights> {
 public:
  OneDNNHandlerNoCachingT(const dnnl::engine& engine, Opaque place)
      : OneDNNHandlerT<T, TForward, TBackward, TBackwardWeights>(
            engine, std::move(place)) {}

 protected:
  // With no key, nothing can persist.
  template <typename F = T>
  MemoryPointer AcquireMemoryWithReorder(
      const dnnl::memory::desc& user, const dnnl::memory::desc& target,
      const void* data, bool /*is_persistent*/ = false,
      const std::function<std::shared_ptr<F>(const F*)>& rearrange = {}) const {
    return OneDNNHandlerT<T, TForward, TBackward, TBackwardWeights>::
        AcquireMemoryWithReorder(user, target, data, "a tensor",
                                 /*is_persistent=*/false, rearrange);
  }
};

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_HANDLER_H_
