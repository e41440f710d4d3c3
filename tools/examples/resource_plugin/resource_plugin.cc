// A child profiler in a shared library of its own. It adds to the trace, for
// each op, the CPU time and the page faults of the threads that called it.
// oneDNN's worker threads are not counted.
//
//   primcache replay LOG --trace trace.json --plugin
//   libprimcache_resource_plugin.so

#include <sys/resource.h>

#include <cstdint>
#include <ctime>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "primcache/child_profiler.h"

namespace {

struct Usage {
  static Usage OfThisThread() {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    rusage usage = {};
    getrusage(RUSAGE_THREAD, &usage);
    return {time.tv_sec * 1000000000 + time.tv_nsec,
            usage.ru_minflt + usage.ru_majflt};
  }

  int64_t cpu_nanoseconds = 0;
  int64_t page_faults = 0;
  int64_t calls = 0;
};

// A stack, since a thread that waits inside one op can run another.
thread_local std::vector<Usage> begun;

class ResourceSession : public primcache::ChildProfilerSession {
 public:
  // The hooks are called only while the profiler collects.
  void toggleCollectionDynamic(bool) override {}
  bool observesOps() const override { return true; }

  void onOpBegin(const primcache::ProfiledOp&) override {
    begun.push_back(Usage::OfThisThread());
  }

  void onOpEnd(const primcache::ProfiledOp& op) override {
    const Usage now = Usage::OfThisThread();
    const std::lock_guard lock(mutex_);
    Usage& total = by_op_[std::string(op.signature)];
    total.cpu_nanoseconds += now.cpu_nanoseconds - begun.back().cpu_nanoseconds;
    total.page_faults += now.page_faults - begun.back().page_faults;
    ++total.calls;
    begun.pop_back();
  }

  std::vector<primcache::TraceEvent> stop() override {
    std::vector<primcache::TraceEvent> events;
    events.reserve(by_op_.size());
    for (const auto& [op, total] : by_op_) {
      events.push_back({op,
                        "resources",
                        std::chrono::steady_clock::now(),
                        {},
                        "resources by op",
                        {{"calls", total.calls},
                         {"cpu_nanoseconds", total.cpu_nanoseconds},
                         {"page_faults", total.page_faults}}});
    }
    return events;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Usage> by_op_;
};

const bool kRegistered = (primcache::RegisterChildProfiler(
                              "resources",
                              [](const primcache::ProfilerOptions&) {
                                return std::make_unique<ResourceSession>();
                              }),
                          true);

}  // namespace
