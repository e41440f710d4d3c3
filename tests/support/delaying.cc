#include "support/delaying.h"

#include <mutex>
#include <utility>
#include <vector>

#include "device/handles.h"
#include "device/team.h"

namespace primcache::test {
namespace {

class DelayingQueue : public device::Stream::Queue {
 public:
  dnnl_status_t Submit(const_dnnl_primitive_t primitive, dnnl_stream_t,
                       device::Stream::Arguments arguments) override {
    const std::lock_guard lock(mutex_);
    work_.push_back({primitive,
                     {arguments.begin(), arguments.end()},
                     device::Team(nullptr).size()});
    return dnnl_success;
  }

  dnnl_status_t Wait(dnnl_stream_t stream) override {
    const std::lock_guard lock(mutex_);
    for (const auto& [primitive, arguments, threads] :
         std::exchange(work_, {})) {
      const device::Team team(nullptr, threads);
      const dnnl_status_t status = dnnl_primitive_execute(
          primitive, stream, static_cast<int>(arguments.size()),
          arguments.data());
      if (status != dnnl_success) return status;
    }
    return dnnl_stream_wait(stream);
  }

 private:
  struct Work {
    const_dnnl_primitive_t primitive;
    std::vector<dnnl_exec_arg_t> arguments;
    int threads;
  };

  std::mutex mutex_;
  std::vector<Work> work_;
};

}  // namespace

DeviceStream DelayingStream() {
  return device::Handles::Wrap(device::Stream::Make(
      device::Engine::Cpu(), std::make_unique<DelayingQueue>()));
}

}  // namespace primcache::test
