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
  // Set to false to start with collection toggled off.
  bool collecting = true;
  // Past either limit, events are dropped and counted. An event takes 40 bytes.
  // In addition, each thread stores each op's signature once.
  size_t events_per_thread = size_t{1} << 18;
  size_t events_in_all = size_t{1} << 22;
};

// Totals over all the executions of one op.
struct OpSummary {
  // The signature, or a caller-made primitive's key.
  std::string op;
  std::string implementation;
  uint64_t calls = 0;
  uint64_t misses = 0;
  std::chrono::nanoseconds time{0};
  std::chrono::nanoseconds compile_time{0};
};

// The events recorded between Profiler::Start() and Stop(). Immutable.
class Trace {
 public:
  // Writes Chrome trace JSON in the dialect of Kineto, PyTorch's profiler
  // library. On failure, any existing file at `path` is unchanged. A named pipe
  // that nothing is reading is an error.
  absl::Status Save(const std::string& path) const;

  // The totals for each op, the costliest first, as data or as a text table.
  std::vector<OpSummary> ByOp() const;
  std::string Table(size_t most_rows = 20) const;

  uint64_t dropped_events() const;
  // One warning for each child profiler that failed.
  const std::vector<std::string>& warnings() const;

 private:
  friend class Profiler;
  explicit Trace(std::shared_ptr<const trace::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const trace::Recording> recording_;
};

// Calls to Start(), toggleCollectionDynamic() and Stop() run one at a time.
// Each fails if it is called from a child profiler's method, or from the sink
// of a dump or a comparison.
class Profiler {
 public:
  // The profiler is created on first use, and never destroyed.
  static Profiler& Instance();
  static bool Exists();

  absl::Status Start(const ProfilerOptions& options = {});
  // Turns collection on or off. An op or a range is recorded in full if
  // collection is on when it begins. Toggling to the current state does
  // nothing.
  absl::Status toggleCollectionDynamic(bool enable);
  // Waits for the ops that are being recorded to end, and returns the trace.
  absl::StatusOr<Trace> Stop();

 private:
  struct State;
  Profiler();

  State* const state_;
};

// Adds a named span to the trace, from the object's construction to its
// destruction. Destroy the object on the thread that made it.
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
