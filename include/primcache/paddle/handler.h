// Paddle's OneDNNHandlerT. Include primcache/paddle.h.
//
// A handler, and what it returns, is for the thread that made it. Primitives
// are shared between threads, but memory objects never are, so threads in one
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

// Used as a pointer to a oneDNN primitive is. It supplies the scratchpad.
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

// All of a handler that does not depend on its template arguments.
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

  // A memory object over the caller's buffer, or over a new one.
  MemoryPointer AcquireMemoryFromPrimitive(const dnnl::memory::desc& desc,
                                           const void* data) const;
  MemoryPointer AcquireMemoryFromPrimitive(
      const dnnl::memory::desc& desc) const;

  // `data` in the layout `target`, converted if that is not `user`. If
  // `is_persistent`, as for constant weights, the result is kept as a blob
  // under the key and `suffix`, and `data` is read only while there is none.
  MemoryPointer AcquireMemoryWithReorder(const dnnl::memory::desc& user,
                                         const dnnl::memory::desc& target,
                                         const void* data,
                                         std::string_view suffix,
                                         bool is_persistent = false) const;
  // Converts `from` into `to`, with a cached primitive.
  void AcquireReorder(const MemoryPointer& from, const MemoryPointer& to) const;

  // What follows serves OneDNNHandlerT.
  static dnnl::primitive_attr WithUserScratchpad(
      const dnnl::primitive_attr& attributes);
  bool Find(Pass pass);
  void Make(Pass pass, PrimitiveFactory factory);
  // The pass's primitive_desc, as this thread keeps it. Null at first.
  std::shared_ptr<void>& DescriptorOf(Pass pass) const;
  const Primitive& PrimitiveOf(Pass pass) const {
    if (const std::optional<Primitive>& primitive = primitives_[pass])
      return *primitive;
    ThrowUndescribed(pass);
  }
  // This thread's memory object for an argument, pointed at a checked buffer.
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
  // Each belongs to its pass's primitive.
  Frame* frames_[3] = {};
};

// For a pass that a handler does not have.
struct onednn_dummy_primitive {
  struct primitive_desc {};
};

// Derive from this as in Paddle: if isCached() is false, describe the op with
// AcquireForwardPrimitiveDescriptor(). The key must cover all that it is given.
template <typename T, typename TForward,
          typename TBackward = onednn_dummy_primitive,
          typename TBackwardWeights = onednn_dummy_primitive>
class OneDNNHandlerT : public HandlerBase {
 public:
  OneDNNHandlerT(const OneDNNContext& dev_ctx, std::string key)
      : HandlerBase(dev_ctx, std::move(key)) {}

  // Each buffer is in the layout that the descriptor has for it.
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
  // Over a new buffer.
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
  // What these find stays usable by this handler, whatever is evicted.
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
