// Between the public handles and what is inside them.

#ifndef PRIMCACHE_DEVICE_HANDLES_H_
#define PRIMCACHE_DEVICE_HANDLES_H_

#include <memory>
#include <utility>

#include "device/stream.h"
#include "primcache/device.h"

namespace primcache::device {

struct Handles {
  static Device Wrap(std::shared_ptr<const Engine> engine) {
    return Device(std::move(engine));
  }
  // The device of a context whose status is not OK.
  static Device None() { return Device(nullptr); }
  static DeviceStream Wrap(std::shared_ptr<Stream> stream) {
    return DeviceStream(std::move(stream));
  }
  static const std::shared_ptr<const Engine>& Of(const Device& device) {
    return device.engine_;
  }
  static Stream& Of(const DeviceStream& stream) { return *stream.stream_; }
};

inline absl::Status NoDevice() {
  return absl::FailedPreconditionError(
      "the device is that of a context whose status is not OK");
}

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_HANDLES_H_
