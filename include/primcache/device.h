// Where ops run: a device, its streams and its memory.
//
// An op runs on its context's device and has finished when it returns, unless a
// StreamScope says otherwise. Its tensors must be in that device's memory.
// Handles are cheap to copy, and thread-safe unless a comment says less.

#ifndef PRIMCACHE_DEVICE_H_
#define PRIMCACHE_DEVICE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/tensor.h"

namespace dnnl::threadpool_interop {
struct threadpool_iface;
}  // namespace dnnl::threadpool_interop

namespace primcache {
namespace device {
class Engine;
class Stream;
struct Handles;
}  // namespace device
#pragma GCC visibility push(default)

using ThreadPool = dnnl::threadpool_interop::threadpool_iface;

enum class DeviceKind { kCpu, kXpu };

// A tensor that owns its buffer, which the host may be unable to read. Copies
// share the buffer. Keep one until the work that uses it is done.
class DeviceTensor : public Tensor {
 public:
  DeviceTensor() = default;
  // There is no move, which would leave a view of a buffer behind.
  DeviceTensor(const DeviceTensor&) = default;
  DeviceTensor& operator=(const DeviceTensor&) = default;

  // Keeps the buffer alive, as the `owner` of Weights for one.
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  friend class Device;
  DeviceTensor(const Tensor& tensor, std::shared_ptr<const void> owner)
      : Tensor(tensor), owner_(std::move(owner)) {}

  std::shared_ptr<const void> owner_;
};

class DeviceStream;

class Device {
 public:
  // "cpu", "xpu", "xpu:1", or "auto" for an XPU if there is one. An error for a
  // missing XPU says whether the oneDNN build or the hardware is lacking.
  static absl::StatusOr<Device> Select(std::string_view name);
  // Every device that Select() can give, the CPU first.
  static absl::StatusOr<std::vector<Device>> List();
  // The CPU, with oneDNN's work on `pool`. Needs a threadpool build of oneDNN.
  static absl::StatusOr<Device> OnThreadPool(std::shared_ptr<ThreadPool> pool);

  DeviceKind kind() const;
  // -1 for an embedder's own GPU engine.
  int index() const;
  // As Select() takes it.
  std::string name() const;
  // For people: the processor's model, and oneDNN's runtime for it.
  std::string description() const;
  // Why "auto" fell back to the CPU. Empty if it did not.
  const std::string& fallback_cause() const { return fallback_cause_; }
  // True for an XPU, and for the CPU in a SYCL build of oneDNN: work is queued,
  // and tensors belong in memory from Allocate().
  bool asynchronous() const;

  // The values are not set.
  absl::StatusOr<DeviceTensor> Allocate(const TensorDesc& desc) const;
  absl::StatusOr<DeviceStream> NewStream() const;
  // Waits for every stream of this device.
  absl::Status Synchronize() const;

 private:
  friend struct device::Handles;
  explicit Device(std::shared_ptr<const device::Engine> engine)
      : engine_(std::move(engine)) {}

  std::shared_ptr<const device::Engine> engine_;
  std::string fallback_cause_;
};

// Runs its work in order. One thread at a time may give it work; any may wait.
// The last handle waits for what is left.
class DeviceStream {
 public:
  Device device() const;

  // Both tensors have one type, shape and layout. A copy takes its turn among
  // the stream's work, so both buffers must stay until Wait() has returned.
  absl::Status CopyToDevice(const ConstTensor& host, const Tensor& to) const;
  absl::Status CopyToHost(const ConstTensor& from, const Tensor& host) const;

  // Returns when the work given so far is done, with any error that the
  // runtime reports.
  absl::Status Wait() const;

 private:
  friend struct device::Handles;
  explicit DeviceStream(std::shared_ptr<device::Stream> stream)
      : stream_(std::move(stream)) {}

  std::shared_ptr<device::Stream> stream_;
};

// Until the scope ends, the calling thread's ops in every context go to
// `stream` and its device, and may be unfinished when they return. The library
// keeps their primitives, packed weights and scratchpads; the caller keeps
// their tensors. Scopes nest. Destroy one on the thread that made it.
class StreamScope {
 public:
  [[nodiscard]] explicit StreamScope(DeviceStream stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  // The stream of the calling thread's innermost scope, or null.
  static const DeviceStream* Current();

 private:
  const DeviceStream stream_;
  const DeviceStream* const outer_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_DEVICE_H_
