// What a thread keeps across contexts: its session settings, and the way to its
// state in each context that it has used.

#ifndef PRIMCACHE_RUNTIME_THIS_THREAD_H_
#define PRIMCACHE_RUNTIME_THIS_THREAD_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "primcache/device.h"
#include "primcache/session.h"

namespace primcache::runtime {

class Runtime;
class Worker;

// The part that needs destroying. It goes after the thread's thread_local
// objects, so their destructors can still run ops, and never on the main
// thread, so static destructors can.
struct ThreadRecord {
  struct Visit {
    uint64_t runtime_id;
    std::weak_ptr<Runtime> runtime;
    Worker* worker;
  };

  // Made on first use.
  static ThreadRecord& Get();

  // Never reused, unlike a std::thread::id.
  uint64_t token = 0;
  std::string input_shape;
  std::vector<Visit> visits;
};

// Trivial, so that reading it takes no initialisation check.
struct ThisThread {
  std::string_view input_shape() const {
    return record != nullptr ? record->input_shape : std::string_view();
  }

  SessionId session = kDefaultSession;
  size_t shape_capacity = 1;
  // The context used last, and this thread's worker in it.
  uint64_t runtime_id = 0;
  Worker* worker = nullptr;
  ThreadRecord* record = nullptr;
  // Of the innermost StreamScope; null and 0 outside one.
  const DeviceStream* stream = nullptr;
  uint64_t stream_id = 0;
};

extern constinit thread_local ThisThread this_thread;

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_THIS_THREAD_H_
