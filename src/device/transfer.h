// Copies of bytes between the host and a stream's device.

#ifndef PRIMCACHE_DEVICE_TRANSFER_H_
#define PRIMCACHE_DEVICE_TRANSFER_H_

#include <cstddef>

#include "absl/status/status.h"
#include "device/stream.h"

namespace primcache::device {

enum class Toward { kDevice, kHost };

// Submits the copy to `stream`. Thread-safe. May throw.
absl::Status Transfer(Stream& stream, Toward toward, const void* from, void* to,
                      size_t bytes);

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_TRANSFER_H_
