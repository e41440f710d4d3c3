// Keeps the library usable in the child of a fork(), where every other thread
// has vanished with whatever it held. fork() waits until no thread is inside a
// Mutex, a BriefSection or a LongSection. A hit enters none of them, unless it
// grows a scratchpad, packs weights, is inspected or goes to an asynchronous
// stream.

#ifndef PRIMCACHE_PROCESS_FORK_H_
#define PRIMCACHE_PROCESS_FORK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"

namespace primcache::process {

// How many forks lie between the first process and this one.
uint32_t Generation();

// Has fork() call `hook` in the parent, before it waits for anything. There is
// room for one.
void SetBeforeFork(void (*hook)());

// A step that never waits for a thread outside such a step. They nest.
class BriefSection {
 public:
  BriefSection() { Enter(); }
  ~BriefSection() { Leave(); }
  BriefSection(const BriefSection&) = delete;
  BriefSection& operator=(const BriefSection&) = delete;

  static void Enter();
  static void Leave();
};

// A step that may run the caller's code, such as a compile. They nest. fork()
// gives these a few seconds and then goes ahead, since one could be waiting for
// the thread that forks. oneDNN's own locks may then be held for ever in the
// child, which status() reports.
class LongSection {
 public:
  LongSection();
  ~LongSection();
  LongSection(const LongSection&) = delete;
  LongSection& operator=(const LongSection&) = delete;

  // Runs `task` once this thread is in none. For code that could wait for a
  // thread that forks. It must not throw.
  static void Afterwards(std::function<void()> task) noexcept;

  // Waits, for as long as fork() would, until no other thread is in one.
  static void AwaitOthers();

  static bool Interrupted();
  static absl::Status status();

 private:
  // Of a thread's outermost one.
  mutable std::vector<std::function<void()>> afterwards_;
};

// These mutexes and their Lock carry clang's thread-safety annotations, which
// the standard ones lack.
template <bool kForkWaits>
class ABSL_LOCKABLE BasicMutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (kForkWaits) BriefSection::Enter();
    mutex_.lock();
  }
  void unlock() ABSL_UNLOCK_FUNCTION() {
    mutex_.unlock();
    if (kForkWaits) BriefSection::Leave();
  }
  // Tells the analysis, which does not follow a lock into a lambda.
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  std::mutex mutex_;
};
// Held only inside a BriefSection.
using Mutex = BasicMutex<true>;
// For an object whose threads a fork leaves behind with it.
using PlainMutex = BasicMutex<false>;

template <typename Lockable>
class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Lockable& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : lock_(mutex) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() = default;
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }

 private:
  std::unique_lock<Lockable> lock_;
};

// Lets go of an object without destroying it.
template <typename T>
void Abandon(std::unique_ptr<T>& object) {
  [[maybe_unused]] const T* const abandoned = object.release();
}

// Owns an object that has threads of its own. In a forked child they are gone,
// so there the object is neither used nor destroyed.
template <typename T>
class Uninherited {
 public:
  Uninherited() = default;
  explicit Uninherited(std::unique_ptr<T> object)
      : object_(std::move(object)) {}
  Uninherited(const Uninherited&) = delete;
  Uninherited& operator=(const Uninherited&) = delete;
  ~Uninherited() { Reset(); }

  // Null in a child.
  T* get() const {
    return generation_ == Generation() ? object_.get() : nullptr;
  }
  // Null in a child.
  std::unique_ptr<T> Release() {
    if (std::exchange(generation_, Generation()) != Generation())
      Abandon(object_);
    return std::move(object_);
  }
  void Reset(std::unique_ptr<T> object = nullptr) {
    Release();
    object_ = std::move(object);
  }

 private:
  std::unique_ptr<T> object_;
  uint32_t generation_ = Generation();
};

}  // namespace primcache::process

#endif  // PRIMCACHE_PROCESS_FORK_H_
