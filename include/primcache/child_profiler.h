// Child profilers are plugins that add events to the profiler's trace. The
// interface and its names follow those of Kineto, PyTorch's profiler library.
// RegisterChildProfiler() is thread-safe. The comments on the methods say when
// they are called.

#ifndef PRIMCACHE_CHILD_PROFILER_H_
#define PRIMCACHE_CHILD_PROFILER_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/profiler.h"

namespace primcache {
#pragma GCC visibility push(default)

// An event that a child adds to the trace.
struct TraceEvent {
  using Value = std::variant<int64_t, double, std::string>;

  std::string name;
  std::string category;
  std::chrono::steady_clock::time_point start;
  // Zero for an event that marks an instant.
  std::chrono::nanoseconds duration{0};
  // Events with the same track name share a row.
  std::string track;
  std::vector<std::pair<std::string, Value>> arguments = {};
};

// The op that is executing. The string views are valid until onOpEnd() returns.
struct ProfiledOp {
  std::string_view name;       // The op's kind.
  std::string_view signature;  // Or a caller-made primitive's key.
  std::string_view implementation;
};

// One child profiler's state for one trace. Collection starts toggled off. If a
// method throws, the trace gets a warning and the other children carry on. Ops
// that a child runs itself are not recorded.
class ChildProfilerSession {
 public:
  virtual ~ChildProfilerSession() = default;

  // toggleCollectionDynamic(), synchronize() and stop() are called by one
  // thread at a time. To turn collection off, the profiler toggles every child
  // and then synchronizes every child, so that no wait shows in the trace. To
  // turn collection on, it synchronizes first and then toggles.
  virtual void toggleCollectionDynamic(bool enable) = 0;
  // Waits for the work on this child's device, if it has one.
  virtual void synchronize() {}
  // Returns the child's events. This is the last call that the child gets.
  // Collection is off, and no op is between onOpBegin() and onOpEnd().
  virtual std::vector<TraceEvent> stop() = 0;

  // observesOps() is called once. If it returns true, onOpBegin() and onOpEnd()
  // are called around each recorded execution. They run on the op's thread, so
  // many threads may call them at once.
  virtual bool observesOps() const { return false; }
  virtual void onOpBegin(const ProfiledOp&) {}
  virtual void onOpEnd(const ProfiledOp&) {}
};

// Called at each Profiler::Start(). Return null to stay out of that trace.
using ChildProfilerFactory =
    std::function<absl::StatusOr<std::unique_ptr<ChildProfilerSession>>(
        const ProfilerOptions&)>;

// Registers `factory` for every trace that starts from now on. This neither
// creates the profiler nor calls `factory`, so a static initialiser may call
// it. The factory replaces any earlier factory with the same name. Pass an
// empty factory to remove the earlier one.
void RegisterChildProfiler(std::string name, ChildProfilerFactory factory);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CHILD_PROFILER_H_
