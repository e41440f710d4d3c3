// A queue of work on one engine. For one thread at a time.

#ifndef PRIMCACHE_DEVICE_STREAM_H_
#define PRIMCACHE_DEVICE_STREAM_H_

#include <memory>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "device/engine.h"
#include "device/guard.h"

namespace primcache::device {

class Stream {
 public:
  explicit Stream(std::shared_ptr<const Engine> engine)
      : engine_(std::move(engine)),
        stream_(engine_->native()),
        handle_(stream_.get()) {}

  const std::shared_ptr<const Engine>& engine() const { return engine_; }

  // Through the C call: the C++ one builds a hash map each time.
  absl::Status Submit(const_dnnl_primitive_t primitive,
                      std::span<const dnnl_exec_arg_t> arguments) {
    const dnnl_status_t status = dnnl_primitive_execute(
        primitive, handle_, static_cast<int>(arguments.size()),
        arguments.data());
    if (status == dnnl_success) [[likely]] {
      return absl::OkStatus();
    }
    return ToStatus(status, "the primitive did not run");
  }

 private:
  const std::shared_ptr<const Engine> engine_;
  dnnl::stream stream_;
  dnnl_stream_t handle_;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_STREAM_H_
