// The threads that oneDNN will work with, under each of its threading runtimes.

#ifndef PRIMCACHE_DEVICE_TEAM_H_
#define PRIMCACHE_DEVICE_TEAM_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "primcache/device.h"

#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
#include <omp.h>
#endif

namespace primcache::device {

// A primitive divides its work at compile time, by the thread count it sees
// then. Given fewer threads it can leave outputs unwritten and report success.
// While a Team lives, oneDNN sees size() threads on this thread, and gets them.
// `pool` is the stream's, in a threadpool build.
class Team {
 public:
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
  // As many as the caller asked for, less what OpenMP would withhold.
  explicit Team(ThreadPool* /*pool*/) : size_(omp_get_max_threads()) {
    if (size_ > 1) Settle(size_);
  }
#else
  explicit Team(ThreadPool* pool);
#endif
  // Asks for `size` threads. Only OpenMP can be asked, and it may give fewer.
  Team(ThreadPool* pool, int size);
  ~Team() {
    if (outer_size_ != 0 || outer_dynamic_) [[unlikely]] {
      Restore();
    }
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return size_; }

 private:
  void Settle(int wanted);
  void Restore() const;

  int size_ = 1;
  int outer_size_ = 0;
  bool outer_dynamic_ = false;
};

// Has `compile` see `threads` threads. It may execute only in a Team of its
// own.
void WithThreads(int threads, absl::FunctionRef<void()> compile);
auto CompileFor(int threads, auto compile) {
  decltype(compile()) result;
  WithThreads(threads, [&] { result = compile(); });
  return result;
}

// Calls part(0) to part(count - 1) on the Team that is in force, and waits.
// `part` must not throw.
void RunOnTeam(ThreadPool* pool, int count, absl::FunctionRef<void(int)> part);

// Null unless oneDNN is a threadpool build. There it is whichever TBB arena the
// calling thread is in.
std::shared_ptr<ThreadPool> DefaultThreadPool();

// Call before oneDNN first uses threads.
void PrepareThreadsForForks();

}  // namespace primcache::device

#endif  // PRIMCACHE_DEVICE_TEAM_H_
