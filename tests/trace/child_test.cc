#include <dlfcn.h>

#include <stdexcept>

#include "primcache/primcache.h"
#include "primcache/profiler.h"
#include "support/hook.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/shell.h"
#include "support/status.h"
#include "support/trace_file.h"

namespace primcache::test::child_test {
namespace {

TEST(ChildProfiler, TurnsOffBeforeTheSyncAndOnAfterIt) {
  std::string calls;
  const Hook a("a", [&](const std::string& call) { calls += " a:" + call; });
  const Hook b("b", [&](const std::string& call) { calls += " b:" + call; });
  const auto calls_of = [&](const absl::Status& status) {
    EXPECT_OK(status);
    return std::exchange(calls, "");
  };
  Profiler& profiler = Profiler::Instance();
  EXPECT_EQ(calls, "");
  EXPECT_EQ(calls_of(profiler.Start({.collecting = false})), " a:make b:make");
  EXPECT_EQ(calls_of(profiler.toggleCollectionDynamic(false)), "");
  EXPECT_EQ(calls_of(profiler.toggleCollectionDynamic(true)),
            " a:sync b:sync a:on b:on");
  EXPECT_EQ(calls_of(profiler.toggleCollectionDynamic(true)), "");
  EXPECT_EQ(calls_of(profiler.toggleCollectionDynamic(false)),
            " a:off b:off a:sync b:sync");
  EXPECT_EQ(calls_of(profiler.Stop().status()), " a:stop b:stop");
}

TEST(ChildProfiler, TogglesFromManyThreadsTakeTurns) {
  // Unguarded: two at once would be a race, and would break the pattern.
  std::string calls;
  const Hook hook("hook", [&](const std::string& call) {
    calls += call == "sync"  ? "s"
             : call == "on"  ? "+"
             : call == "off" ? "-"
                             : "";
  });
  ASSERT_OK(Profiler::Instance().Start());
  OnThreads(4, [](int) {
    for (int i = 0; i < 200; ++i)
      EXPECT_OK(Profiler::Instance().toggleCollectionDynamic(i % 2 == 0));
  });
  ASSERT_OK(Profiler::Instance().Stop());
  for (size_t i = 0; i < calls.size(); i += 4)
    ASSERT_EQ(calls.substr(i, 4), "s+-s");
}

TEST(ChildProfiler, ALateOneJoinsTheNextTrace) {
  ASSERT_OK(Profiler::Instance().Start());
  int calls = 0;
  const Hook late("late", [&](const std::string&) { ++calls; });
  ASSERT_OK(Profiler::Instance().Stop());
  EXPECT_EQ(calls, 0);
  ASSERT_OK(Profiler::Instance().Start());
  ASSERT_OK(Profiler::Instance().Stop());
  EXPECT_GT(calls, 0);
}

TEST(ChildProfiler, OneThatFailsOrDeclinesDoesNotStopTheOthers) {
  RegisterChildProfiler("declines",
                        [](const ProfilerOptions&) { return nullptr; });
  RegisterChildProfiler("fails", [](const ProfilerOptions&) {
    return absl::NotFoundError("no driver");
  });
  const Hook throws("throws", [](const std::string& call) {
    if (call != "make") throw std::runtime_error("in " + call);
  });
  int ops = 0;
  const Hook works(
      "works", [&](const std::string& call) { ops += call == "end" ? 1 : 0; });
  Context context;
  ASSERT_OK(Profiler::Instance().Start());
  EXPECT_TRUE(RunRelu(context, 4));
  const TraceFile trace = TraceFile::FromProfiler();
  for (const char* name : {"declines", "fails"})
    RegisterChildProfiler(name, nullptr);
  EXPECT_EQ(ops, 1);
  EXPECT_EQ(trace.warnings,
            (std::vector<std::string>{"child profiler \"fails\": no driver",
                                      "child profiler \"throws\": in sync"}));
}

// In a new process, since other tests make the profiler.
TEST(ChildProfilerDeathTest,
     RegisteringFromASharedLibraryLeavesTheProfilerUnmade) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto load_and_trace = [] {
    Context context;
    bool ok = dlopen(Built("libprimcache_resource_plugin.so").c_str(),
                     RTLD_NOW) != nullptr;
    ok = ok && RunRelu(context, 4) && !Profiler::Exists();
    ok = ok && Profiler::Instance().Start().ok() && Profiler::Exists() &&
         RunRelu(context, 4);
    std::_Exit(ok && TraceFile::FromProfiler().In("resources").size() == 1 ? 0
                                                                           : 1);
  };
  EXPECT_EXIT(load_and_trace(), testing::ExitedWithCode(0), "");
}

TEST(ResourcePlugin, ReportsCpuTimeAndPageFaultsByOp) {
  const Folder folder;
  // A trial would leave the ops no page to fault in.
  const Ran ran =
      Shell("PRIMCACHE_VERIFY_KERNELS=0 primcache replay " +
            Fixture("small.log") + " --trace " + folder.Path("trace") +
            " --plugin '" + Built("libprimcache_resource_plugin.so") + "'");
  ASSERT_EQ(ran.status, 0) << ran.err;
  std::map<std::string, int64_t> totals;
  for (const TraceFile::Event& event :
       TraceFile(folder.Read("trace")).In("resources")) {
    for (const auto& [name, value] : event.arguments)
      totals[name] += std::stoll(value);
  }
  EXPECT_EQ(totals["calls"], 40);
  EXPECT_GT(totals["cpu_nanoseconds"], 0);
  EXPECT_GT(totals["page_faults"], 0);
}

TEST(IttProfiler, GivesAnAttachedCollectorATaskForEachOp) {
  const std::string collector = Built("libprimcache_itt_collector.so");
  if (dlopen(collector.c_str(), RTLD_LAZY) == nullptr)
    GTEST_SKIP() << "built without ittapi";
  const Folder folder;
  const Ran ran = Shell(
      "INTEL_ITTNOTIFY_GROUPS=all INTEL_LIBITTNOTIFY64='" + collector +
      "' primcache replay " + Fixture("small.log") + " --trace " +
      folder.Path("trace") + " 2>&1 | grep ^task | sort | uniq -c | tr -s ' '");
  EXPECT_EQ(ran.out,
            " 8 task begins: convolution\n 16 task begins: matmul\n 8 task "
            "begins: reorder\n 8 task begins: softmax\n 40 task ends\n");
}

}  // namespace
}  // namespace primcache::test::child_test
