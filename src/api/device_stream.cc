// The public face of a stream, and a thread's current one.

#include <utility>

#include "device/handles.h"
#include "device/transfer.h"
#include "plan/execution.h"
#include "primcache/device.h"
#include "primcache/signature.h"
#include "runtime/this_thread.h"
#include "signature/errors.h"

namespace primcache {
namespace {

using device::Handles;
using runtime::this_thread;

absl::Status Copy(device::Stream& stream, device::Toward toward,
                  const ConstTensor& from, const Tensor& to) {
  const char* const name =
      toward == device::Toward::kDevice ? "copy to device" : "copy to host";
  return About(
      name, device::Guard([&] {
        if (from.desc() != to.desc()) {
          return Invalid("the tensors are ", ToString(from.desc()), " and ",
                         ToString(to.desc()), "; Reorder() converts");
        }
        if (from.buffer().registration != nullptr)
          return Invalid("pass the values, not a registration");
        ASSIGN_OR_RETURN(const size_t bytes, ByteSize(from.desc()));
        for (const Buffer& buffer : {from.buffer(), to.buffer()}) {
          if (bytes > 0 && buffer.data == nullptr)
            return Invalid("a buffer is null");
          if (buffer.bytes < bytes) {
            return Invalid("a buffer has ", buffer.bytes, " bytes but needs ",
                           bytes);
          }
        }
        // Whole spans are copied, which would overwrite the gaps.
        if (to.desc().layout.kind() == Layout::Kind::kStrided &&
            ByteSize({to.desc().type, to.desc().dims}).value_or(0) < bytes) {
          return Invalid("the layout has gaps; Reorder() it first");
        }
        const plan::StreamCopySpan span(name, stream, bytes);
        return Transfer(stream, toward, from.data(), to.data(), bytes);
      }));
}

void SetCurrent(const DeviceStream* stream) {
  this_thread.stream = stream;
  this_thread.stream_id = stream != nullptr ? Handles::Of(*stream).id() : 0;
}

}  // namespace

Device DeviceStream::device() const { return Handles::Wrap(stream_->engine()); }

absl::Status DeviceStream::CopyToDevice(const ConstTensor& host,
                                        const Tensor& to) const {
  return Copy(*stream_, device::Toward::kDevice, host, to);
}

absl::Status DeviceStream::CopyToHost(const ConstTensor& from,
                                      const Tensor& host) const {
  return Copy(*stream_, device::Toward::kHost, from, host);
}

absl::Status DeviceStream::Wait() const {
  return device::Guard([&] { return stream_->Wait(); });
}

StreamScope::StreamScope(DeviceStream stream)
    : stream_(std::move(stream)), outer_(this_thread.stream) {
  SetCurrent(&stream_);
}

StreamScope::~StreamScope() { SetCurrent(outer_); }

const DeviceStream* StreamScope::Current() { return this_thread.stream; }

}  // namespace primcache
