// A thread pool backed by oneTBB, to pass to Device::OnThreadPool() when oneDNN
// is a threadpool build. A program that includes this header must link to
// oneTBB. Thread-safe.

#ifndef PRIMCACHE_TBB_THREAD_POOL_H_
#define PRIMCACHE_TBB_THREAD_POOL_H_

#include <cstdint>
#include <functional>

#include "oneapi/dnnl/dnnl_threadpool_iface.hpp"
#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"

namespace primcache {

class TbbThreadPool : public dnnl::threadpool_interop::threadpool_iface {
 public:
  // Runs work in the calling thread's current arena.
  TbbThreadPool() = default;
  // Runs work in `arena`, which must outlive the pool.
  explicit TbbThreadPool(tbb::task_arena& arena) : arena_(&arena) {}

  int get_num_threads() const override {
    return arena_ != nullptr ? arena_->max_concurrency()
                             : tbb::this_task_arena::max_concurrency();
  }
  // TBB's parallel loops can nest, so oneDNN need not limit itself to one
  // thread when it is called from inside such a loop.
  bool get_in_parallel() const override { return false; }
  uint64_t get_flags() const override { return 0; }

  void parallel_for(int count,
                    const std::function<void(int, int)>& part) override {
    if (count == 1) return part(0, 1);
    // Without isolation, a thread that waits for this loop could pick up
    // another request's task, and would run that task in this op's session.
    const auto loop = [&] {
      tbb::this_task_arena::isolate([&] {
        tbb::parallel_for(
            0, count, [&](int i) { part(i, count); },
            tbb::static_partitioner());
      });
    };
    arena_ != nullptr ? arena_->execute(loop) : loop();
  }

  // Not marked as an override: older versions of oneDNN do not have it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Winconsistent-missing-override"
  virtual void wait() {}  // NOLINT(modernize-use-override)
#pragma GCC diagnostic pop

 private:
  tbb::task_arena* arena_ = nullptr;
};

}  // namespace primcache

#endif  // PRIMCACHE_TBB_THREAD_POOL_H_
