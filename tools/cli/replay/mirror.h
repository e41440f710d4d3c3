// A replay's data in a device's memory. For one thread.

#ifndef PRIMCACHE_CLI_REPLAY_MIRROR_H_
#define PRIMCACHE_CLI_REPLAY_MIRROR_H_

#include <map>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/device.h"
#include "primcache/signature.h"

namespace primcache::cli {

class Mirror {
 public:
  explicit Mirror(DeviceStream stream) : stream_(std::move(stream)) {}

  // The device's copies of `host`. An input is copied when first seen, and an
  // output each time if `with_outputs`.
  absl::StatusOr<std::span<const Buffer>> Upload(const Signature& op,
                                                 std::span<const Buffer> host,
                                                 bool with_outputs);
  // Copies back the outputs of the op that was uploaded last.
  absl::Status Download(const Signature& op, std::span<const Buffer> host);

 private:
  const DeviceStream stream_;
  // By host address: a replay has few, each the start of many tensors.
  std::map<const void*, DeviceTensor> copies_;
  std::vector<Buffer> buffers_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_MIRROR_H_
