// Paddle's OneDNNHandlerT. Include primcache/paddle.h.
//
// Use a handler, and anything that it returns, only on the thread that made the
// handler. Threads share primitives but never memory objects, so threads in one
// session cannot redirect each other's buffers.

#ifndef PRIMCACHE_PADDLE_HANDLER_H_
#define PRIMCACHE_PADDLE_HANDLER_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "primcache/paddle/context.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

using MemoryPointer = std::shared_ptr<dnnl::memory>;

// Takes the place of a pointer to a oneDNN primitive: call `->execute()` on it.
// execute() supplies the scratchpad.
class Executable {
 public:
  Executable(Context& context, Primitive primitive)
      : context_(&context), primitive_(std::move(primitive)) {}

  const Executable* operator->() const { return this; }
  void execute(Stream&, std::initializer_list<Argument> arguments) const {
    Run(arguments);
  }
  void execute(Stream& stream,
               const std::unordered_map<int, dnnl::memory>& arguments) const;

 private:
  void Run(absl::Span<const Argument> arguments) const;

  Context* context_;
  Primitive primitive_;
};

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
      : dev_ctx_(dev_ctx), engine_(dev_ctx.GetEngine()), key_(std::move(key)) {}

  // Returns a memory object over `data` or, without `data`, over a new buffer.
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           const void* data) const;
  MemoryPointer AcquireMemoryFromPrimitive(
      const dnnl::memory::desc& desc) const;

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
  static dnnl::primitive_attr WithUserScratchpad(
      const dnnl::primitive_attr& attributes);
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
  const std::string key_;

 private:
  struct Frame;

  Executable ExecutableOf(Pass pass) const {
    return {dev_ctx_.context(), PrimitiveOf(pass)};
  }
  void Hold(Pass pass, Primitive&& primitive);
  [[gnu::noinline]] MemoryPointer PointAnew(
      Pass pass, int argument, std::span<const std::byte> buffer) const;
  [[noreturn, gnu::cold]] void ThrowUndescribed(Pass pass) const;
  [[noreturn, gnu::cold]] void ThrowTooShort(int argument, size_t has,
                                             size_t needs) const;

  std::optional<Primitive> primitives_[3];
  // Each frame is owned by the primitive of the same pass.
  Frame* frames_[3] = {};
};

// The template argument for a backward pass that a handler does not have.
struct onednn_dummy_primitive {
  struct primitive_desc {};
};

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
  MemoryPointer AcquireDstMemory() const {
    return AcquireMemoryFromPrimitive(
        PrimitiveOf(kForward).ArgumentDesc(DNNL_ARG_DST));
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
             attributes = WithUserScratchpad(first);
             return Descriptor(engine, rest..., attributes);
           } else {
             return Descriptor(engine, first, rest..., attributes);
           }
         });
    Load(pass, descriptor);
  }
};

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_HANDLER_H_
