// One thread that compiles ops from a bounded queue. Thread-safe.

#ifndef PRIMCACHE_WARM_BACKGROUND_COMPILER_H_
#define PRIMCACHE_WARM_BACKGROUND_COMPILER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <optional>
#include <thread>
#include <unordered_set>

#include "plan/plan.h"
#include "primcache/session.h"
#include "process/fork.h"
#include "runtime/runtime.h"

namespace primcache::warm {

class BackgroundCompiler {
 public:
  struct Job {
    Signature signature;
    plan::Target target;
    SessionId session;
    // Of its key. A collision only delays a compile or makes a call wait for
    // it.
    uint64_t hash;
  };

  static constexpr size_t kMostQueued = 256;

  explicit BackgroundCompiler(runtime::Runtime& runtime);
  // Drops what is queued.
  ~BackgroundCompiler();

  // Does nothing if the op is queued already, or the queue is full.
  void Add(Job job);
  // Whether its compile failed or found no room. A call should then compile it,
  // and see why.
  bool HasGivenUp(uint64_t hash);

  // Forgets the jobs of one session or of all, and waits for one under way.
  void Drop(std::optional<SessionId> session);
  void AwaitIdle();
  size_t pending();

 private:
  // False when it is time to leave.
  bool AwaitJob(process::Lock<process::PlainMutex>& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();

  runtime::Runtime& runtime_;
  process::PlainMutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable_any done_;
  std::deque<Job> queue_ ABSL_GUARDED_BY(mutex_);
  // Of the queue and of the job under way.
  std::unordered_set<uint64_t> hashes_ ABSL_GUARDED_BY(mutex_);
  std::unordered_set<uint64_t> given_up_ ABSL_GUARDED_BY(mutex_);
  uint64_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace primcache::warm

#endif  // PRIMCACHE_WARM_BACKGROUND_COMPILER_H_
