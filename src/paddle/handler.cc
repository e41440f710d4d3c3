#include "primcache/paddle/handler.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "paddle/shared.h"

namespace primcache::paddle {
namespace {

template <typename... Parts>
Error Misuse(std::string_view key, const Parts&... parts) {
  return Error(absl::InvalidArgumentError(
      absl::StrCat("handler \"", absl::CHexEscape(key), "\": ", parts...)));
}

MemoryPointer MemoryNamed(const OneDNNContext& dev_ctx, std::string_view text,
                          int part) {
  return std::static_pointer_cast<dnnl::memory>(
      Take(blobs::Get(dev_ctx.context(),
                      OneDNNContext::tls().NameOf(text, part)))
          .value);
}

void SetMemory(const OneDNNContext& dev_ctx, std::string_view text, int part,
               const MemoryPointer& memory, size_t bytes) {
  Error::ThrowIfNotOk(blobs::Set(dev_ctx.context(),
                                 OneDNNContext::tls().NameOf(text, part),
                                 {memory, &typeid(dnnl::memory)}, bytes));
}

}  // namespace

// What one thread keeps beside one primitive.
struct HandlerBase::Frame {
  struct Kept {
    int argument;
    size_t bytes;
    MemoryPointer memory;
  };

  std::shared_ptr<void> descriptor;
  std::vector<Kept> memories;
};

HandlerBase::HandlerBase(const OneDNNContext& dev_ctx,
                         const dnnl::engine& engine, Opaque place,
                         const std::string* key)
    : dev_ctx_(dev_ctx),
      engine_(internal::CheckedEngine(dev_ctx, engine)),
      place_(std::move(place)),
      key_(key != nullptr ? ExtendKeyWithThreadInfoIfNeeded(dev_ctx, *key)
                          : ""),
      shared_size_(key != nullptr ? std::optional(key->size()) : std::nullopt) {
}

std::string_view HandlerBase::SharedKey() const {
  if (shared_size_) [[likely]] {
    return {key_.data(), *shared_size_};
  }
  throw Error(
      absl::FailedPreconditionError("a OneDNNHandlerNoCachingT has no key to "
                                    "cache under; derive from OneDNNHandlerT"));
}

bool HandlerBase::Find(Pass pass) {
  auto found = blobs::FindPrimitive(
      dev_ctx_.context(), OneDNNContext::tls().NameOf(SharedKey(), pass));
  Error::ThrowIfNotOk(found.status());
  std::optional<Primitive>& primitive = *found;
  if (!primitive) {
    primitives_[pass].reset();
    frames_[pass] = nullptr;
    return false;
  }
  Hold(pass, *std::move(primitive));
  return true;
}

void HandlerBase::Make(Pass pass, PrimitiveFactory factory) {
  Context& context = dev_ctx_.context();
  Hold(pass,
       Take(shared_size_
                ? blobs::GetPrimitive(
                      context, OneDNNContext::tls().NameOf(SharedKey(), pass),
                      factory)
                : MakePrimitive(context, factory)));
}

void HandlerBase::Hold(Pass pass, Primitive&& primitive) {
  std::shared_ptr<void>& state = primitive.thread_state();
  if (state == nullptr) state = std::make_shared<Frame>();
  frames_[pass] = static_cast<Frame*>(state.get());
  primitives_[pass] = std::move(primitive);
}

void HandlerBase::ThrowUndescribed(Pass pass) const {
  constexpr const char* kNames[] = {"Forward", "Backward", "BackwardWeights"};
  throw Misuse(key_, "call Acquire", kNames[pass],
               "PrimitiveDescriptor() first");
}

std::shared_ptr<void>& HandlerBase::DescriptorOf(Pass pass) const {
  if (frames_[pass] == nullptr) ThrowUndescribed(pass);
  return frames_[pass]->descriptor;
}

MemoryPointer HandlerBase::Point(Pass pass, int argument,
                                 std::span<const std::byte> buffer) const {
  if (frames_[pass] == nullptr) ThrowUndescribed(pass);
  for (const Frame::Kept& kept : frames_[pass]->memories) {
    if (kept.argument != argument) continue;
    // One that the caller still holds must keep pointing where it does.
    if (kept.memory.use_count() != 1) break;
    if (buffer.size() < kept.bytes)
      ThrowTooShort(argument, buffer.size(), kept.bytes);
    dnnl::error::wrap_c_api(
        dnnl_memory_set_data_handle(kept.memory->get(),
                                    const_cast<std::byte*>(buffer.data())),
        "could not point a memory object at the buffer");
    return kept.memory;
  }
  return PointAnew(pass, argument, buffer);
}

MemoryPointer HandlerBase::PointAnew(Pass pass, int argument,
                                     std::span<const std::byte> buffer) const {
  auto& memories = frames_[pass]->memories;
  const dnnl::memory::desc desc = PrimitiveOf(pass).ArgumentDesc(argument);
  const auto kept =
      std::ranges::find(memories, argument, &Frame::Kept::argument);
  if (kept != memories.end()) {
    kept->memory = AcquireMemoryFromPrimitive(desc, nullptr);
  } else {
    memories.push_back({argument, desc.get_size(),
                        std::make_shared<dnnl::memory>(
                            PrimitiveOf(pass).ArgumentMemory(argument))});
  }
  return Point(pass, argument, buffer);
}

void HandlerBase::ThrowTooShort(int argument, size_t has, size_t needs) const {
  throw Misuse(key_, "the buffer of argument ", argument, " has ", has,
               " bytes but needs ", needs);
}

MemoryPointer HandlerBase::AcquireMemoryFromPrimitive(
    const dnnl::memory::desc& desc, const void* data) const {
  return std::make_shared<dnnl::memory>(desc, engine_, const_cast<void*>(data));
}

MemoryPointer HandlerBase::AcquireMemoryFromPrimitive(
    const dnnl::memory::desc& desc) const {
  return std::make_shared<dnnl::memory>(
      Take(blobs::Allocate(dev_ctx_.context(), desc)));
}

// A kernel writes to these and repoints them, so no session shares them.
std::string HandlerBase::OwnKey(std::string_view suffix) const {
  std::string key(SharedKey());
  internal::AppendThread(key);
  return key.append(suffix);
}

void HandlerBase::Keep(std::string_view suffix, const MemoryPointer& memory,
                       size_t bytes) const {
  SetMemory(dev_ctx_, OwnKey(suffix), kMemoryPart, memory, bytes);
}

MemoryPointer HandlerBase::Persistent(std::string_view suffix) const {
  return MemoryNamed(dev_ctx_, absl::StrCat(SharedKey(), suffix),
                     kPersistentPart);
}

void HandlerBase::CacheMemory(std::string_view suffix,
                              const MemoryPointer& memory) const {
  Keep(suffix, memory,
       memory != nullptr && *memory ? memory->get_desc().get_size() : 0);
}

MemoryPointer HandlerBase::AcquireMemory(std::string_view suffix) const {
  if (MemoryPointer own = MemoryNamed(dev_ctx_, OwnKey(suffix), kMemoryPart))
    return own;
  if (!absl::ConsumeSuffix(&suffix, "_target") || frames_[kForward] == nullptr)
    return nullptr;
  MemoryPointer kept = Persistent(suffix);
  // Another thread count can want another layout under the same key.
  for (const int argument : {DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS}) {
    if (kept != nullptr &&
        kept->get_desc() == PrimitiveOf(kForward).ArgumentDesc(argument))
      return kept;
  }
  return nullptr;
}

MemoryPointer HandlerBase::AcquireMemoryFromPrimitive(
    const dnnl::memory::desc& desc, const void* data,
    const std::string& suffix) const {
  MemoryPointer memory = MemoryNamed(dev_ctx_, OwnKey(suffix), kMemoryPart);
  if (memory != nullptr && memory->get_desc() == desc) {
    memory->set_data_handle(const_cast<void*>(data));
    return memory;
  }
  memory = AcquireMemoryFromPrimitive(desc, data);
  Keep(suffix, memory, 0);
  return memory;
}

MemoryPointer HandlerBase::AcquireMemoryFromPrimitive(
    const dnnl::memory::desc& desc, const std::string& suffix) const {
  MemoryPointer memory = MemoryNamed(dev_ctx_, OwnKey(suffix), kMemoryPart);
  if (memory != nullptr && memory->get_desc() == desc) return memory;
  memory = AcquireMemoryFromPrimitive(desc);
  CacheMemory(suffix, memory);
  return memory;
}

void HandlerBase::AcquireReorder(const MemoryPointer& from,
                                 const MemoryPointer& to) const {
  internal::Reorder(dev_ctx_, from->get_desc(), to->get_desc())
      .execute(OneDNNContextThreadLocals::get_stream(), *from, *to);
}

MemoryPointer HandlerBase::AcquireMemoryWithReorder(
    const dnnl::memory::desc& user, const dnnl::memory::desc& target,
    const void* data, std::string_view suffix, bool is_persistent) const {
  return Convert(user, target, data, suffix, {.persistent = is_persistent});
}

MemoryPointer HandlerBase::Convert(const dnnl::memory::desc& user,
                                   const dnnl::memory::desc& target,
                                   const void* data, std::string_view suffix,
                                   const Conversion& how) const {
  if (data == nullptr && user.get_size() > 0)
    throw Misuse(key_, "the buffer of ", suffix, " is null");
  if (user == target && !how.rearrange)
    return AcquireMemoryFromPrimitive(user, data);
  if (how.persistent) {
    MemoryPointer kept = Persistent(suffix);
    if (kept != nullptr && kept->get_desc() == target) return kept;
  }
  const std::shared_ptr<const void> rearranged =
      how.rearrange ? how.rearrange() : nullptr;
  const MemoryPointer from =
      AcquireMemoryFromPrimitive(user, rearranged ? rearranged.get() : data);
  MemoryPointer converted = AcquireMemoryFromPrimitive(target);
  if (user == target ||
      std::ranges::all_of(how.scales, [](float scale) { return scale == 1; })) {
    AcquireReorder(from, converted);
  } else {
    dnnl::primitive_attr scaled;
    scaled.set_scales_mask(DNNL_ARG_FROM, how.mask);
    const MemoryPointer scales =
        AcquireMemoryFromPrimitive({{std::ssize(how.scales)},
                                    dnnl::memory::data_type::f32,
                                    dnnl::memory::format_tag::a},
                                   how.scales.data());
    internal::Reorder(dev_ctx_, user, target, &scaled)
        .execute(OneDNNContextThreadLocals::get_stream(),
                 {{DNNL_ARG_FROM, *from},
                  {DNNL_ARG_TO, *converted},
                  {DNNL_ARG_ATTR_SCALES | DNNL_ARG_FROM, *scales}});
  }
  if (how.persistent)
    SetMemory(dev_ctx_, absl::StrCat(SharedKey(), suffix), kPersistentPart,
              converted, target.get_size());
  return converted;
}

}  // namespace primcache::paddle
