// Paddle's ReorderOneDNNHandler. Include primcache/paddle.h. Use one only on
// the thread that made it.

#ifndef PRIMCACHE_PADDLE_REORDER_H_
#define PRIMCACHE_PADDLE_REORDER_H_

#include <memory>
#include <utility>

#include "primcache/paddle/executable.h"

namespace primcache::paddle {
#pragma GCC visibility push(default)

// `TensorType` is the framework's enum for the types of elements, and is
// deduced. It uses OneDNNContext::Current().
template <typename TensorType>
class ReorderOneDNNHandler {
  using Desc = dnnl::memory::desc;
  using Sizes = dnnl::memory::dims;
  using Tag = dnnl::memory::format_tag;

 public:
  ReorderOneDNNHandler(Sizes dims, TensorType tensor_type,
                       dnnl::memory::data_type type, const dnnl::engine& engine)
      : ReorderOneDNNHandler(std::move(dims), tensor_type, type, tensor_type,
                             type, engine) {}
  ReorderOneDNNHandler(Sizes dims, TensorType /*src_tensor_type*/,
                       dnnl::memory::data_type src_type,
                       TensorType dst_tensor_type,
                       dnnl::memory::data_type dst_type,
                       const dnnl::engine& engine)
      : dev_ctx_(OneDNNContext::Current()),
        engine_(internal::CheckedEngine(dev_ctx_, engine)),
        dims_(std::move(dims)),
        src_type_(src_type),
        dst_type_(dst_type),
        dst_tensor_type_(dst_tensor_type) {}

  MemoryPointer AcquireSrcMemory(const Desc& desc, void* data) const {
    return std::make_shared<dnnl::memory>(desc, engine_, data);
  }
  MemoryPointer AcquireSrcMemory(Tag layout, void* data) const {
    return AcquireSrcMemory({dims_, src_type_, layout}, data);
  }
  MemoryPointer AcquireSubmemory(const Sizes& dims, const Sizes& offsets,
                                 const MemoryPointer& whole) const {
    return AcquireSrcMemory(whole->get_desc().submemory_desc(dims, offsets),
                            whole->get_data_handle());
  }

  // Each allocates `output` through its mutable_data(place, type, bytes).
  MemoryPointer AcquireDstMemory(auto* output, Tag layout,
                                 const auto& place) const {
    return AcquireDstMemory(output, dims_, layout, place);
  }
  MemoryPointer AcquireDstMemory(auto* output, const Desc& like,
                                 const auto& place) const {
    if (src_type_ == dst_type_) return Allocate(output, like, place);
    return AcquireDstMemory(output, like.get_dims(), like.get_strides(), place);
  }
  MemoryPointer AcquireDstMemory(auto* output, const Sizes& dims,
                                 const Sizes& strides,
                                 const auto& place) const {
    return Allocate(output, {dims, dst_type_, strides}, place);
  }
  MemoryPointer AcquireDstMemory(auto* output, const Sizes& dims, Tag layout,
                                 const auto& place) const {
    return Allocate(output, {dims, dst_type_, layout}, place);
  }

  // The destination comes first, as in Paddle. This one is cached.
  Executable AcquireReorder(const MemoryPointer& to,
                            const MemoryPointer& from) const {
    return internal::Reorder(dev_ctx_, from->get_desc(), to->get_desc());
  }
  // This one is compiled each time.
  Executable AcquireReorder(const MemoryPointer& to, const MemoryPointer& from,
                            const dnnl::primitive_attr& attributes) const {
    return internal::Reorder(dev_ctx_, from->get_desc(), to->get_desc(),
                             &attributes);
  }

 private:
  MemoryPointer Allocate(auto* output, const Desc& desc,
                         const auto& place) const {
    return AcquireSrcMemory(
        desc, output->mutable_data(place, dst_tensor_type_, desc.get_size()));
  }

  const OneDNNContext& dev_ctx_;
  const dnnl::engine& engine_;
  Sizes dims_;
  dnnl::memory::data_type src_type_;
  dnnl::memory::data_type dst_type_;
  TensorType dst_tensor_type_;
};

#pragma GCC visibility pop
}  // namespace primcache::paddle

#endif  // PRIMCACHE_PADDLE_REORDER_H_
