// The process's profiler. It records what every context does, and can be
// switched on and off while serving. Thread-safe.

#ifndef PRIMCACHE_PROFILER_H_
#define PRIMCACHE_PROFILER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace primcache {
namespace trace {
struct Recording;
}  // namespace trace
#pragma GCC visibility push(default)

struct ProfilerOptions {
  // False to start toggled off.
  bool collecting = true;
  // Past either limit, events are dropped and counted. One takes 40 bytes, and
  // its op's signature is kept once for each thread.
  size_t events_per_thread = size_t{1} << 18;
  size_t events_in_all = size_t{1} << 22;
};

// The executions of one op.
struct OpSummary {
  // The signature, or a caller-made primitive's key.
  std::string op;
  std::string implementation;
  uint64_t calls = 0;
  uint64_t misses = 0;
  std::chrono::nanoseconds time{0};
  std::chrono::nanoseconds compile_time{0};
};

// What was recorded between a start and a stop. Immutable.
class Trace {
 public:
  // Writes Chrome trace JSON, as Kineto does. A failure leaves any file that
  // was at `path` as it was.
  absl::Status Save(const std::string& path) const;

  // The costliest first.
  std::vector<OpSummary> ByOp() const;
  std::string Table(size_t most_rows = 20) const;

  uint64_t dropped_events() const;
  // One for each child profiler that failed.
  const std::vector<std::string>& warnings() const;

 private:
  friend class Profiler;
  explicit Trace(std::shared_ptr<const trace::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const trace::Recording> recording_;
};

// Start, toggle and stop take turns. Each fails if called from a child
// profiler's method or from a sink.
class Profiler {
 public:
  // Made on first use, and never destroyed.
  static Profiler& Instance();
  static bool Exists();

  absl::Status Start(const ProfilerOptions& options = {});
  // An op or a range is recorded, whole, if collection is on when it begins.
  // Asking for the present state does nothing.
  absl::Status toggleCollectionDynamic(bool enable);
  // Waits for the ops being recorded to end.
  absl::StatusOr<Trace> Stop();

 private:
  struct State;
  Profiler();

  State* const state_;
};

// Records its lifetime as a named span. Destroy it on the thread that made it.
class ProfiledRange {
 public:
  [[nodiscard]] explicit ProfiledRange(std::string_view name);
  ~ProfiledRange();
  ProfiledRange(const ProfiledRange&) = delete;
  ProfiledRange& operator=(const ProfiledRange&) = delete;

 private:
  uint64_t trace_ = 0;  // 0 if it is not being recorded.
  uint32_t label_ = 0;
  int64_t start_ = 0;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_PROFILER_H_
