// A child profiler that hands each call made to it to a function.

#ifndef PRIMCACHE_TESTS_SUPPORT_HOOK_H_
#define PRIMCACHE_TESTS_SUPPORT_HOOK_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "primcache/child_profiler.h"

namespace primcache::test {

// Registered until the scope ends. The calls are "make", "on", "off", "sync",
// "begin", "end" and "stop".
class Hook {
 public:
  using Function = std::function<void(const std::string& call)>;

  Hook(std::string name, const Function& function) : name_(std::move(name)) {
    RegisterChildProfiler(name_, [function](const ProfilerOptions&) {
      function("make");
      return std::make_unique<Session>(function);
    });
  }
  ~Hook() { RegisterChildProfiler(name_, nullptr); }
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;

 private:
  struct Session : ChildProfilerSession {
    explicit Session(Function given) : function(std::move(given)) {}
    void toggleCollectionDynamic(bool enable) override {
      function(enable ? "on" : "off");
    }
    void synchronize() override { function("sync"); }
    std::vector<TraceEvent> stop() override {
      return function("stop"), std::vector<TraceEvent>();
    }
    bool observesOps() const override { return true; }
    void onOpBegin(const ProfiledOp&) override { function("begin"); }
    void onOpEnd(const ProfiledOp&) override { function("end"); }
    Function function;
  };

  std::string name_;
};

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_HOOK_H_
