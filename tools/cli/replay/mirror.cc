#include "cli/replay/mirror.h"

#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

Tensor AsBytes(const Buffer& buffer) {
  return {const_cast<void*>(buffer.data),
          buffer.bytes,
          {DataType::kU8, {static_cast<int64_t>(buffer.bytes)}}};
}

}  // namespace

absl::StatusOr<std::span<const Buffer>> Mirror::Upload(
    const Signature& op, std::span<const Buffer> host, bool with_outputs) {
  for (const Buffer& buffer : host) {
    DeviceTensor& copy = copies_[buffer.data];
    if (copy.bytes() >= buffer.bytes) continue;
    RETURN_IF_ERROR(stream_.Wait());
    ASSIGN_OR_RETURN(copy, stream_.device().Allocate(AsBytes(buffer).desc()));
    RETURN_IF_ERROR(stream_.CopyToDevice(AsBytes(buffer), copy));
  }
  buffers_.clear();
  for (const Buffer& buffer : host) {
    const bool output = IsOutput(op.operands[buffers_.size()].arg);
    buffers_.push_back({copies_[buffer.data].data(), buffer.bytes});
    if (output && with_outputs) {
      RETURN_IF_ERROR(
          stream_.CopyToDevice(AsBytes(buffer), AsBytes(buffers_.back())));
    }
  }
  RETURN_IF_ERROR(stream_.Wait());
  return buffers_;
}

absl::Status Mirror::Download(const Signature& op,
                              std::span<const Buffer> host) {
  for (size_t i = 0; i < host.size(); ++i) {
    if (!IsOutput(op.operands[i].arg)) continue;
    RETURN_IF_ERROR(stream_.CopyToHost(AsBytes(buffers_[i]), AsBytes(host[i])));
  }
  return stream_.Wait();
}

}  // namespace primcache::cli
