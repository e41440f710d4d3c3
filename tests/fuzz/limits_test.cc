#include <filesystem>
#include <string>

#include "fuzz/parsers.h"
#include "support/shell.h"

namespace primcache::test::limits_test {
namespace {

TEST(Fuzzing, WhatItFoundStaysMended) {
  const std::string quoted = Fixture("../fuzz/found");
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(
           quoted.substr(1, quoted.size() - 2))) {
    EXPECT_TRUE(ParseEveryWay(Shell("cat '" + entry.path().string() + "'").out))
        << entry.path();
    ++files;
  }
  EXPECT_GT(files, 0);
}

// A sanitizer reserves more address space than the cap allows.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

Ran Capped(const std::string& command) {
  return Shell("ulimit -v 2097152; export OMP_NUM_THREADS=1; " + command);
}

TEST(Limits, ATerabyteTensorIsSkippedWithItsReason) {
  const Ran ran = Capped(
      "echo "
      "onednn_verbose,exec,cpu,eltwise,jit,forward_inference,data_f32::blocked:"
      "ab:f0,,alg:eltwise_relu,524288x524288,1 | primcache replay --json -");
  EXPECT_EQ(ran.Number("/skipped"), 1);
  EXPECT_TRUE(
      Contains(ran.Json("/skipped_by_reason"), "above the limit of 1.0 GiB"));
}

TEST(Limits, EndlessLinesValuesAndNestingAreRefused) {
  const std::string endless = "head -c 70M /dev/zero | tr '\\0' ";
  EXPECT_TRUE(Contains(Capped("(printf onednn_verbose,exec,; " + endless +
                              "x) | primcache stats -")
                           .err,
                       "line 1 of standard input is skipped"));
  EXPECT_TRUE(Contains(Capped("(printf '{\"primcache_snapshot\":'; " + endless +
                              "[) | primcache stats -")
                           .err,
                       "nested too deeply"));
  EXPECT_TRUE(Contains(Capped("(printf '{\"primcache_snapshot\":\"'; " +
                              endless + "x) | primcache top -")
                           .err,
                       "longer than"));
  EXPECT_TRUE(Contains(Capped("(echo primcache-manifest 1; " + endless +
                              "1) | primcache manifest -")
                           .err,
                       "larger than 64 MiB"));
}

TEST(Limits, TooManyThreadsAreRefused) {
  const Ran usage = Capped("primcache replay --threads 1025 -");
  EXPECT_EQ(usage.status, 2);
  EXPECT_TRUE(Contains(usage.err, "1 to 1024"));
  const Ran ran = Capped("ulimit -s 8192; primcache replay --threads 1024 " +
                         Fixture("small.log"));
  EXPECT_LE(ran.status, 1) << ran.err;
  EXPECT_TRUE(ran.status == 0 || Contains(ran.err, "memory")) << ran.err;
}

#endif

}  // namespace
}  // namespace primcache::test::limits_test
