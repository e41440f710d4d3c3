// One thread's state in one context: all that an execution writes.

#ifndef PRIMCACHE_RUNTIME_WORKER_H_
#define PRIMCACHE_RUNTIME_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "device/scratchpad.h"
#include "device/stream.h"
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
  device::Stream& stream() { return stream_; }

  // At least `bytes` large, and valid until the call ends.
  const device::Scratchpad& ScratchpadOf(size_t bytes) {
    if (bytes > scratchpad_.bytes()) [[unlikely]] {
      GrowScratchpad(bytes);
    }
    return scratchpad_;
  }

 private:
  friend class Lease;
  friend class Runtime;

  void GrowScratchpad(size_t bytes);
  void FreeScratchpad();

  // Whether the thread is inside a call. A factory, or a task that a waiting
  // thread steals, can start another; that one gets the inner worker.
  bool busy_ = false;
  Worker* inner_ = nullptr;

  store::Store& store_;
  store::Store& weights_;
  const uint64_t id_;
  const uint64_t thread_;
  const std::shared_ptr<store::FrontTable> table_;
  const std::shared_ptr<store::FrontTable> weights_table_;
  device::Stream stream_;
  device::Scratchpad scratchpad_;
  bool scratchpad_charged_ = false;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_WORKER_H_
