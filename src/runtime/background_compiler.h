// One thread that compiles ops from a bounded queue. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_BACKGROUND_COMPILER_H_
#define PRIMCACHE_RUNTIME_BACKGROUND_COMPILER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_set>

#include "plan/plan.h"
#include "primcache/session.h"

namespace primcache::runtime {

class Runtime;

class BackgroundCompiler {
 public:
  struct Job {
    Signature signature;
    ops::Target target;
    SessionId session;
    // Of its key. A collision only delays a compile or makes a call wait for
    // it.
    uint64_t hash;
  };

  static constexpr size_t kMostQueued = 256;

  explicit BackgroundCompiler(Runtime& runtime);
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
  bool AwaitJob(std::unique_lock<std::mutex>& lock);
  void Work();

  Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable done_;
  std::deque<Job> queue_;
  // Of the queue and of the job under way.
  std::unordered_set<uint64_t> hashes_;
  std::unordered_set<uint64_t> given_up_;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  bool asleep_ = false;
  bool leaving_ = false;
  std::thread thread_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BACKGROUND_COMPILER_H_
