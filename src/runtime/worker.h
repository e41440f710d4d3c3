// One thread's state in one context: all that an execution writes.

#ifndef PRIMCACHE_RUNTIME_WORKER_H_
#define PRIMCACHE_RUNTIME_WORKER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "device/scratchpad.h"
#include "device/stream.h"
#include "runtime/blob_trail.h"
#include "store/store.h"

namespace primcache::runtime {

class alignas(64) Worker {
 public:
  Worker(store::Store& store, store::Store& weights,
         std::shared_ptr<const device::Engine> engine, uint64_t thread);
  ~Worker();

  // Never reused.
  uint64_t id() const { return id_; }
  uint64_t thread() const { return thread_; }
  store::FrontTable& table() { return *table_; }
  store::FrontTable& weights_table() { return *weights_table_; }
  BlobTrail& trail() { return trail_; }

  // The stream of this call: that of the thread's StreamScope, or else the
  // worker's own.
  device::Stream& stream() { return *stream_; }
  // Facts of that stream, copied here so that a hit reads one cache line.
  uint32_t engine_id() const { return engine_id_; }
  bool asynchronous() const { return asynchronous_; }
  dnnl_stream_t stream_handle() const { return stream_handle_; }
  ThreadPool* pool() const { return stream_->pool(); }
  // Whether the call returns with its work still in flight.
  bool leaves_work_in_flight() const {
    return scoped_id_ != 0 && asynchronous_;
  }
  // For the end of a call.
  absl::Status WaitIfOwnStream() {
    return scoped_id_ == 0 ? stream_->Wait() : absl::OkStatus();
  }

  // At least `bytes` large, and valid until the call ends.
  const device::Scratchpad& ScratchpadOf(size_t bytes) {
    if (bytes > lanes_[0].scratchpad.bytes()) [[unlikely]] {
      GrowScratchpad(bytes);
    }
    return lanes_[0].scratchpad;
  }

  // For work in flight to hold.
  std::shared_ptr<const void> scratchpad_charge() const {
    return lanes_[0].charge;
  }

  // Whether its thread vanished, in a fork, in the midst of a call.
  bool Stranded();

 private:
  friend class Lease;
  friend class Runtime;

  // A scratchpad, and the work that may share it: that of one asynchronous
  // stream, or that of all the other streams of one engine.
  struct Lane {
    device::Scratchpad scratchpad;
    std::shared_ptr<store::ScratchpadCharge> charge;
    uint64_t stream = 0;
    std::shared_ptr<const device::Engine> engine;
  };

  // Takes up the calling thread's current stream.
  void SwitchStream();
  void GrowScratchpad(size_t bytes);
  static void Free(Lane& lane);

  // Whether the thread is inside a call. A factory, or a task that a waiting
  // thread steals, can start another; that one gets the inner worker.
  bool busy_ = false;
  bool asynchronous_ = false;
  uint32_t engine_id_ = 0;
  dnnl_stream_t stream_handle_ = nullptr;
  // Dangles between calls, once the scope with this ID has ended.
  uint64_t scoped_id_ = 0;
  device::Stream* stream_ = nullptr;
  const std::shared_ptr<store::FrontTable> table_;
  // The current stream's first, and then in order of last use.
  std::array<Lane, 4> lanes_;

  Worker* inner_ = nullptr;
  store::Store& store_;
  store::Store& weights_;
  const uint64_t id_;
  const uint64_t thread_;
  const uint32_t generation_ = process::Generation();
  const std::shared_ptr<store::FrontTable> weights_table_;
  const std::shared_ptr<device::Stream> own_stream_;
  BlobTrail trail_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_WORKER_H_
