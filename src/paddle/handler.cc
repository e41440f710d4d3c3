#include "primcache/paddle/handler.h"

#include <algorithm>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace primcache::paddle {
namespace {

// Passes take the parts below these.
constexpr int kReorderPart = 3;
constexpr int kPersistentPart = 4;

template <typename T>
T Take(absl::StatusOr<T> result) {
  Error::ThrowIfNotOk(result.status());
  return *std::move(result);
}

template <typename... Parts>
Error Misuse(std::string_view key, const Parts&... parts) {
  return Error(absl::InvalidArgumentError(
      absl::StrCat("handler \"", absl::CHexEscape(key), "\": ", parts...)));
}

// Not all of a descriptor can be read, so one that is found is still compared.
void AppendLayout(std::string& key, const dnnl::memory::desc& desc) {
  AppendKey(&key, desc.get_data_type());
  AppendKey(&key, desc.get_dims());
  AppendKey(&key, desc.get_size());
  if (desc.get_format_kind() != dnnl::memory::format_kind::blocked) return;
  AppendKey(&key, desc.get_submemory_offset());
  AppendKey(&key, desc.get_strides());
  AppendKey(&key, desc.get_inner_blks());
  AppendKey(&key, desc.get_inner_idxs());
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

void Executable::execute(
    Stream&, const std::unordered_map<int, dnnl::memory>& arguments) const {
  absl::InlinedVector<Argument, 8> list;
  for (const auto& [id, memory] : arguments) list.emplace_back(id, memory);
  Run(list);
}

void Executable::Run(absl::Span<const Argument> arguments) const {
  Error::ThrowIfNotOk(primitive_.Execute(*context_, arguments));
  // A kernel frees its temporaries as soon as it has called wait().
  if (const DeviceStream* stream = StreamScope::Current())
    Error::ThrowIfNotOk(stream->Wait());
}

dnnl::primitive_attr HandlerBase::WithUserScratchpad(
    const dnnl::primitive_attr& attributes) {
  // Copying the C++ object would only share the caller's.
  dnnl_primitive_attr_t clone = nullptr;
  dnnl::error::wrap_c_api(dnnl_primitive_attr_clone(&clone, attributes.get()),
                          "could not copy the attributes");
  dnnl::primitive_attr copy(clone);
  copy.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return copy;
}

bool HandlerBase::Find(Pass pass) {
  auto found = blobs::FindPrimitive(dev_ctx_.context(),
                                    OneDNNContext::tls().NameOf(key_, pass));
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
  Hold(pass, Take(blobs::GetPrimitive(dev_ctx_.context(),
                                      OneDNNContext::tls().NameOf(key_, pass),
                                      factory)));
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
  return std::make_shared<dnnl::memory>(desc, engine_);
}

void HandlerBase::AcquireReorder(const MemoryPointer& from,
                                 const MemoryPointer& to) const {
  const dnnl::memory::desc from_desc = from->get_desc();
  const dnnl::memory::desc to_desc = to->get_desc();
  std::string key = key_;
  AppendLayout(key, from_desc);
  AppendLayout(key, to_desc);
  const Primitive reorder = Take(blobs::GetPrimitive(
      dev_ctx_.context(), OneDNNContext::tls().NameOf(key, kReorderPart),
      [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        return dnnl::reorder::primitive_desc(engine, from_desc, engine, to_desc,
                                             attributes);
      }));
  Error::ThrowIfNotOk(reorder.Execute(
      dev_ctx_.context(), {{DNNL_ARG_FROM, *from}, {DNNL_ARG_TO, *to}}));
}

MemoryPointer HandlerBase::AcquireMemoryWithReorder(
    const dnnl::memory::desc& user, const dnnl::memory::desc& target,
    const void* data, std::string_view suffix, bool is_persistent) const {
  if (data == nullptr && user.get_size() > 0)
    throw Misuse(key_, "the buffer of ", suffix, " is null");
  if (user == target) return AcquireMemoryFromPrimitive(user, data);
  const std::string text = is_persistent ? absl::StrCat(key_, suffix) : "";
  const blobs::Name name = OneDNNContext::tls().NameOf(text, kPersistentPart);
  if (is_persistent) {
    auto kept = std::static_pointer_cast<dnnl::memory>(
        Take(blobs::Get(dev_ctx_.context(), name)).value);
    // Another thread count can want another layout under the same key.
    if (kept != nullptr && kept->get_desc() == target) return kept;
  }
  MemoryPointer converted = AcquireMemoryFromPrimitive(target);
  AcquireReorder(AcquireMemoryFromPrimitive(user, data), converted);
  if (is_persistent) {
    Error::ThrowIfNotOk(blobs::Set(dev_ctx_.context(), name,
                                   {converted, &typeid(dnnl::memory)},
                                   target.get_size()));
  }
  return converted;
}

}  // namespace primcache::paddle
