// An in-order queue of work on one engine. One thread at a time submits to it,
// and any thread may wait.

#ifndef PRIMCACHE_DEVICE_STREAM_H_
#define PRIMCACHE_DEVICE_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "device/engine.h"
#include "device/guard.h"
#include "process/fork.h"

namespace primcache::device {

class Stream {
 public:
  using Arguments = std::span<const dnnl_exec_arg_t>;

  // Where an asynchronous stream's work goes. It keeps nothing alive.
  class Queue {
   public:
    virtual ~Queue() = default;
    virtual dnnl_status_t Submit(const_dnnl_primitive_t primitive,
                                 dnnl_stream_t stream, Arguments arguments) = 0;
    virtual dnnl_status_t Wait(dnnl_stream_t stream) = 0;
  };

  // These throw on failure. A `queue` makes any stream asynchronous.
  static std::shared_ptr<Stream> Make(std::shared_ptr<const Engine> engine,
                                      std::unique_ptr<Queue> queue = nullptr);
  static std::shared_ptr<Stream> Adopt(dnnl::stream stream);

  // The asynchronous streams that may have work in flight, on `engine` or on
  // all.
  static std::vector<std::shared_ptr<Stream>> Busy(
      const Engine* engine = nullptr);

  Stream(std::shared_ptr<const Engine> engine, dnnl::stream stream,
         std::unique_ptr<Queue> queue, bool adopted);
  ~Stream();

  // Never reused.
  uint64_t id() const { return id_; }
  const std::shared_ptr<const Engine>& engine() const { return engine_; }
  const dnnl::stream& native() const { return stream_; }
  ThreadPool* pool() const { return pool_; }
  // Whether work may be unfinished when it has been submitted. Memory objects
  // must not be repointed then.
  bool asynchronous() const { return queue_ != nullptr; }

  // A stream of the same engine, which is not asynchronous, that several
  // threads may run primitives on at once. Each primitive gets no other thread.
  Stream& Alone();

  // For a stream that is not asynchronous. Through the C call: the C++ one
  // builds a hash map each time.
  absl::Status Run(const_dnnl_primitive_t primitive, Arguments arguments) {
    return Run(handle_, primitive, arguments);
  }
  static absl::Status Run(dnnl_stream_t handle,
                          const_dnnl_primitive_t primitive,
                          Arguments arguments) {
    const dnnl_status_t status = dnnl_primitive_execute(
        primitive, handle, static_cast<int>(arguments.size()),
        arguments.data());
    if (status == dnnl_success) [[likely]] {
      return absl::OkStatus();
    }
    return ToStatus(status, "the primitive did not run");
  }

  // For any stream. `needs` owns all that the work touches, and is kept until
  // it is done. Past kMostInFlight submissions, this waits first.
  absl::Status Submit(const_dnnl_primitive_t primitive, Arguments arguments,
                      std::shared_ptr<const void> needs);
  // Returns when all that was submitted before is done.
  absl::Status Wait();

  static constexpr size_t kMostInFlight = 1024;

 private:
  bool busy() const;

  const uint64_t id_;
  const std::shared_ptr<const Engine> engine_;
  const dnnl::stream stream_;
  dnnl_stream_t handle_;
  ThreadPool* const pool_;
  const std::unique_ptr<Queue> queue_;
  // The embedder also submits to it, unseen.
  const bool adopted_;
  std::unique_ptr<Stream> alone_;

  mutable process::Mutex mutex_;
  // The needs of submissions `released_` onward. The last may be one that is
  // still being submitted.
  std::deque<std::shared_ptr<const void>> in_flight_ ABSL_GUARDED_BY(mutex_);
  uint64_t released_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t submitted_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_STREAM_H_
