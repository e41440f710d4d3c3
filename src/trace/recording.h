// What a trace is made of. Plain data.

#ifndef PRIMCACHE_TRACE_RECORDING_H_
#define PRIMCACHE_TRACE_RECORDING_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "primcache/child_profiler.h"

namespace primcache::trace {

// Nanoseconds on the steady clock.
inline int64_t Now() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

enum class Category : uint8_t {
  kExec,
  kCompile,
  kPack,
  kRange,
  kEvict,       // An instant.
  kCacheBytes,  // A counter.
};

// The text of an event, which many events share.
struct Label {
  std::string name;
  std::string signature = {};
  std::string implementation = {};
  std::string device = {};
};

struct Event {
  Category category = Category::kExec;
  bool miss = false;
  // Whether the span is that of submitting the op, and not of running it.
  bool submitted = false;
  uint32_t label = 0;
  int64_t start = 0;
  int64_t duration = 0;
  int64_t session = 0;
  int64_t bytes = 0;
};

struct ThreadEvents {
  int64_t thread = 0;  // The system's ID, as other profilers show it.
  std::deque<Label> labels;
  std::deque<Event> events;
};

struct Recording {
  int64_t started = 0;  // In nanoseconds since 1970.
  // Added to a steady time, it gives nanoseconds since 1970.
  int64_t epoch_offset = 0;
  std::vector<ThreadEvents> threads;
  std::vector<TraceEvent> child_events;
  uint64_t dropped = 0;
  std::vector<std::string> warnings;
};

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_RECORDING_H_
