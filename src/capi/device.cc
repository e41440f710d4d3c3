// Devices, their memory and their streams, in C.

#include <list>
#include <memory>
#include <vector>

#include "capi/boundary.h"
#include "primcache/custom.h"

// NOLINTNEXTLINE(readability-identifier-naming): C names it.
struct primcache_stream {
  primcache::DeviceStream stream;
};

namespace primcache::capi {
namespace {

// Gives the caller a new handle to what `make` returns, or null.
template <typename Handle>
primcache_status NewHandle(Handle** place, auto make) {
  return Answer([&] {
    Needed(place, "the place for the handle") = nullptr;
    const auto made = make();
    if (made.ok()) *place = new Handle{*made};
    return made.status();
  });
}

const Device& Unwrap(const primcache_device* device) {
  return Needed(device, "the device").device;
}
const DeviceStream& Unwrap(const primcache_stream* stream) {
  return Needed(stream, "the stream").stream;
}

Tensor OnHost(const DLTensor* tensor) {
  constexpr std::string_view kName = "the host's tensor";
  CheckDevice(kName, DeviceOf(Needed(tensor, kName), kName), "the host", kHost);
  return TensorOf(*tensor, kName);
}

Tensor OnDeviceOf(const DeviceStream& stream, const DLTensor* tensor) {
  constexpr std::string_view kName = "the device's tensor";
  CheckDevice(kName, DeviceOf(Needed(tensor, kName), kName),
              "the stream's device", DlpackOf(stream.device()));
  return TensorOf(*tensor, kName);
}

struct Allocation {
  DeviceTensor tensor;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  DLManagedTensor managed;
};

// The calling thread's, innermost last.
struct Scopes {
  Scopes() = default;
  Scopes(const Scopes&) = delete;
  Scopes& operator=(const Scopes&) = delete;
  ~Scopes() {
    while (!open.empty()) open.pop_back();
  }
  static std::list<StreamScope>& OfThisThread() {
    thread_local Scopes scopes;
    return scopes.open;
  }

  std::list<StreamScope> open;
};

}  // namespace
}  // namespace primcache::capi

// NOLINTBEGIN(google-build-using-namespace): C's names are global.
using namespace primcache;
using namespace primcache::capi;
// NOLINTEND(google-build-using-namespace)

primcache_status primcache_device_select(const char* name,
                                         primcache_device** device) {
  return NewHandle(device,
                   [&] { return Device::Select(&Needed(name, "the name")); });
}

primcache_status primcache_device_adopt(dnnl_engine* engine,
                                        primcache_device** device) {
  return NewHandle(
      device, [&] { return AdoptEngine(dnnl::engine(engine, /*weak=*/true)); });
}

void primcache_device_destroy(primcache_device* device) { delete device; }

primcache_status primcache_device_get_info(const primcache_device* device,
                                           primcache_device_info* info) {
  return Answer([&] {
    const Device& own = Unwrap(device);
    Write<primcache_device_info>(
        {0, DlpackOf(own), device->name.c_str(), device->description.c_str(),
         own.fallback_cause().c_str(), own.asynchronous() ? 1 : 0},
        Needed(info, "the place for the information"));
    return absl::OkStatus();
  });
}

primcache_status primcache_device_allocate(const primcache_device* device,
                                           const DLTensor* like,
                                           DLManagedTensor** tensor) {
  return Answer([&] {
    Needed(tensor, "the place for the tensor") = nullptr;
    const absl::StatusOr<DeviceTensor> allocated =
        Unwrap(device).Allocate(TensorOf(Needed(like, "like"), "like").desc());
    if (!allocated.ok()) return allocated.status();
    auto made = std::make_unique<Allocation>();
    made->tensor = *allocated;
    made->shape.assign(like->shape, like->shape + like->ndim);
    if (like->strides != nullptr)
      made->strides.assign(like->strides, like->strides + like->ndim);
    made->managed = {
        {made->tensor.data(), DlpackOf(device->device), like->ndim, like->dtype,
         made->shape.data(),
         made->strides.empty() ? nullptr : made->strides.data(), 0},
        made.get(),
        [](DLManagedTensor* self) {
          delete static_cast<Allocation*>(self->manager_ctx);
        }};
    *tensor = &made.release()->managed;
    return absl::OkStatus();
  });
}

primcache_status primcache_device_synchronize(const primcache_device* device) {
  return Answer([&] { return Unwrap(device).Synchronize(); });
}

primcache_status primcache_stream_create(const primcache_device* device,
                                         primcache_stream** stream) {
  return NewHandle(stream, [&] { return Unwrap(device).NewStream(); });
}

primcache_status primcache_stream_adopt(dnnl_stream* native,
                                        primcache_stream** stream) {
  return NewHandle(
      stream, [&] { return AdoptStream(dnnl::stream(native, /*weak=*/true)); });
}

void primcache_stream_destroy(primcache_stream* stream) { delete stream; }

primcache_status primcache_stream_copy_to_device(primcache_stream* stream,
                                                 const DLTensor* host,
                                                 const DLTensor* to) {
  return Answer([&] {
    const DeviceStream& own = Unwrap(stream);
    return own.CopyToDevice(OnHost(host), OnDeviceOf(own, to));
  });
}

primcache_status primcache_stream_copy_to_host(primcache_stream* stream,
                                               const DLTensor* from,
                                               const DLTensor* host) {
  return Answer([&] {
    const DeviceStream& own = Unwrap(stream);
    return own.CopyToHost(OnDeviceOf(own, from), OnHost(host));
  });
}

primcache_status primcache_stream_wait(primcache_stream* stream) {
  return Answer([&] { return Unwrap(stream).Wait(); });
}

primcache_status primcache_stream_begin_scope(primcache_stream* stream) {
  return Answer([&] {
    Scopes::OfThisThread().emplace_back(Unwrap(stream));
    return absl::OkStatus();
  });
}

primcache_status primcache_stream_end_scope() {
  return Answer([] {
    std::list<StreamScope>& open = Scopes::OfThisThread();
    if (open.empty())
      return absl::FailedPreconditionError(
          "this thread has begun no stream scope");
    open.pop_back();
    return absl::OkStatus();
  });
}
