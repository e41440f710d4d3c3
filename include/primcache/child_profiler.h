// Plugins for the profiler, with the shape and the names that Kineto's have.
// RegisterChildProfiler() is thread-safe; each method says when it is called.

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
  // Zero for an instant.
  std::chrono::nanoseconds duration{0};
  // Events with the same track name share a row.
  std::string track;
  std::vector<std::pair<std::string, Value>> arguments = {};
};

// The op that is executing. The views last until onOpEnd() returns.
struct ProfiledOp {
  std::string_view name;       // Its kind.
  std::string_view signature;  // Or a caller-made primitive's key.
  std::string_view implementation;
};

// One child's part in one trace. It starts toggled off. If a method throws, the
// trace gets a warning and the other children go on. Ops that a child runs
// itself are not recorded.
class ChildProfilerSession {
 public:
  virtual ~ChildProfilerSession() = default;

  // These three are called by one thread at a time. To turn off, every child is
  // toggled and then every child is synchronized, so that no wait shows in the
  // trace. To turn on, the order is the reverse.
  virtual void toggleCollectionDynamic(bool enable) = 0;
  // Waits for the work on this child's device, if it has one.
  virtual void synchronize() {}
  // The last call. Collection is off, and no op is between its two hooks.
  virtual std::vector<TraceEvent> stop() = 0;

  // Asked once. If true, the two hooks are called around each recorded
  // execution, on its thread, and so on many threads at once.
  virtual bool observesOps() const { return false; }
  virtual void onOpBegin(const ProfiledOp&) {}
  virtual void onOpEnd(const ProfiledOp&) {}
};

// Called at each Profiler::Start(). Null declines that trace.
using ChildProfilerFactory =
    std::function<absl::StatusOr<std::unique_ptr<ChildProfilerSession>>(
        const ProfilerOptions&)>;

// Neither creates the profiler nor calls `factory`, so a static initialiser may
// do this. The factory joins from the next trace on. It replaces any of the
// same name, and an empty one just removes that.
void RegisterChildProfiler(std::string name, ChildProfilerFactory factory);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CHILD_PROFILER_H_
