// The child profilers of one trace. A child that throws is noted and passed by.
// The op hooks are thread-safe; the rest is for one thread at a time.

#ifndef PRIMCACHE_TRACE_CHILDREN_H_
#define PRIMCACHE_TRACE_CHILDREN_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "primcache/child_profiler.h"
#include "process/fork.h"
#include "trace/recording.h"

namespace primcache::trace {

// The children that come with the library.
absl::StatusOr<std::unique_ptr<ChildProfilerSession>> MakeDeviceProfiler(
    const ProfilerOptions& options);
absl::StatusOr<std::unique_ptr<ChildProfilerSession>> MakeIttProfiler(
    const ProfilerOptions& options);

class Children {
 public:
  // Runs each factory.
  explicit Children(const ProfilerOptions& options);

  void Toggle(bool enable);
  void Synchronize();
  void Stop(Recording& recording);

  bool observe_ops() const { return !observers_.empty(); }
  void OnOpBegin(const ProfiledOp& op);
  void OnOpEnd(const ProfiledOp& op);

 private:
  struct Child {
    std::string name;
    std::unique_ptr<ChildProfilerSession> session;
  };

  template <typename Function>
  void Call(const std::string& name, Function function);

  std::vector<Child> children_;
  std::vector<size_t> observers_;
  process::Mutex mutex_;
  // Each child's first.
  std::map<std::string, std::string> failures_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_CHILDREN_H_
