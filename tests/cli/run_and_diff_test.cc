#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cli/run/splitter.h"
#include "support/shell.h"

namespace primcache::test::run_and_diff_test {
namespace {

const std::string kLog = Fixture("small.log");

TEST(Run, PassesOutputAndStatusThroughAndEndsWithTheStatistics) {
  const Folder folder;
  const std::string script = folder.Write(
      "script",
      absl::StrCat("printf 'a '; cat ", kLog,
                   "; read -r word; echo \"$word $1\"; echo loud >&2; exit 3"));
  const Ran ran =
      Shell(absl::StrCat("echo in | primcache run --log ", folder.Path("log"),
                         " -- sh ", script, " --json"));
  EXPECT_EQ(ran.status, 3);
  EXPECT_TRUE(ran.out.starts_with("a in --json\n\n  executions")) << ran.out;
  EXPECT_TRUE(Contains(ran.out, "40, of "));
  EXPECT_FALSE(Contains(ran.out, "_verbose"));
  EXPECT_EQ(ran.err, "loud\n");
  EXPECT_EQ(folder.Read("log"), Shell("cat " + kLog).out);
}

TEST(Run, SwitchesTheLogOnInARealProgram) {
  const std::string replay = "PRIMCACHE_SHAPES=exact primcache replay " + kLog;
  const Ran ran =
      Shell("primcache run --json -- env -u PRIMCACHE_STATS_FILE " + replay);
  EXPECT_EQ(ran.Number("/exit_status"), 0);
  // Of the 40 ops, 8 are softmaxes, which run on our own loop. What else is
  // reordered depends on the CPU, so oneDNN is asked for the exact count.
  EXPECT_GE(ran.Number("/stats/executions"), 32);
  EXPECT_EQ(
      ran.Number("/stats/executions"),
      std::stod(Shell("ONEDNN_VERBOSE=1 " + replay + " | grep -c ,exec,").out));
  EXPECT_GT(ran.Number("/stats/misses"), 0);
  EXPECT_EQ(ran.Number("/stats/skipped_lines"), 0);
  EXPECT_GT(ran.Number("/advice/distinct_signatures"), 0);
  EXPECT_TRUE(Contains(ran.err, "Ran 40 ops"));
}

TEST(Run, AddsUpTheContextsOfAProgramThatUsesPrimcache) {
  const Folder folder;
  const std::string replay = "primcache replay --kernels shared " + kLog;
  const std::string run = absl::StrCat("primcache run --json -- sh -c '",
                                       replay, "; ", replay, "'");
  const Ran ran = Shell(absl::StrCat("TMPDIR=", folder.Path(""), " ", run));
  EXPECT_EQ(ran.Number("/stats/executions"), 80);
  EXPECT_EQ(ran.Number("/stats/hits"),
            2 * Shell(replay + " --json").Number("/hits"));
  EXPECT_EQ(Shell("ls -A " + folder.Path("")).out, "");

  const std::string own = folder.Path("own.json");
  EXPECT_TRUE(
      Contains(Shell(absl::StrCat("PRIMCACHE_STATS_FILE=", own, " ", run)).err,
               "PRIMCACHE_STATS_FILE names a file"));
  EXPECT_EQ(Shell("primcache stats --json " + own).Number("/executions"), 40);
}

TEST(Run, SaysWhatBecameOfAProgramThatGaveNoLog) {
  const Ran quiet = Shell("primcache run -- echo 'a;b $HOME'");
  EXPECT_EQ(quiet.status, 0);
  EXPECT_EQ(quiet.out, "a;b $HOME\n");
  EXPECT_TRUE(Contains(quiet.err, "nothing on oneDNN"));
  EXPECT_TRUE(Contains(quiet.err, "primcache.onnx.enable()"));
  EXPECT_EQ(Shell("primcache run -- sh -c 'kill -TERM $$'").status, 143);
  EXPECT_EQ(
      Shell(
          "primcache run -- sh -c 'sleep 0.3; kill -TERM $PPID; exec sleep 50'")
          .status,
      143);
  const Ran missing = Shell("primcache run -- no-such-program");
  EXPECT_EQ(missing.status, 127);
  EXPECT_TRUE(Contains(missing.err, "cannot run no-such-program"));
  EXPECT_EQ(Shell("primcache run").status, 2);
}

TEST(Run, PassesEachSignalOnOnce) {
  // The first goes to `run` alone, and the second to its whole group.
  for (const char* target : {"$PPID", "0"}) {
    EXPECT_EQ(
        Shell(absl::StrCat("setsid -w primcache run -- sh -c 'trap \"echo "
                           "got\" USR1; kill -USR1 ",
                           target,
                           "; for i in 1 2 3 4 5 6 7 8; do sleep 0.1; done'"))
            .out,
        "got\n");
  }
}

TEST(Run, EndsWithTheProgramAndLetsItsChildrenGoOnPrinting) {
  const Folder folder;
  const std::string flag = folder.Path("ended");
  EXPECT_EQ(Shell(absl::StrCat("(primcache run -- sh -c '(until [ -e $0 ]; do "
                               "echo .; sleep 0.02; done; echo late) &' ",
                               flag, "; touch ", flag, ") | tail -n 1"))
                .out,
            "late\n");
}

TEST(Run, FindsAMarkerThatComesInPieces) {
  std::string own;
  std::string lines;
  cli::Splitter splitter(
      [&](std::string_view text) { own += text; },
      [&](std::string_view text) { absl::StrAppend(&lines, text, "|"); });
  for (const char c :
       std::string_view("no onednn_verbose,a\ndnnl_verbose,b\npassword"))
    splitter.Add({&c, 1});
  EXPECT_EQ(own, "no passwor");
  splitter.Add({});
  EXPECT_EQ(own, "no password");
  EXPECT_EQ(lines, "onednn_verbose,a|dnnl_verbose,b|");
}

// The same two ops, as oneDNN 2 and as oneDNN 3 spell them.
constexpr std::string_view kBefore =
    "onednn_verbose,info,oneDNN v2.6.3 (commit N/A)\n"
    "onednn_verbose,info,cpu,runtime:OpenMP,nthr:4\n"
    "onednn_verbose,create:cache_hit,cpu,softmax_v2,jit:avx2,forward_inference,"
    "src_f32::blocked:ab:f0 "
    "dst_f32::blocked:ab:f0,,alg:softmax_accurate axis:1,8x4,0\n"
    "onednn_verbose,exec,cpu,softmax_v2,jit:avx2,forward_inference,src_f32::"
    "blocked:ab:f0 "
    "dst_f32::blocked:ab:f0,,alg:softmax_accurate axis:1,8x4,1\n"
    "onednn_verbose,exec,cpu,matmul,gemm:jit,undef,src_f32::blocked:ab:f0 "
    "wei_f32::blocked:ab:f0 "
    "dst_f32::blocked:ab:f0,,,8x2:2x4:8x4,2\n";
constexpr std::string_view kAfter =
    "onednn_verbose,v1,info,oneDNN v3.12.0 (commit N/A)\n"
    "onednn_verbose,v1,info,cpu,runtime:OpenMP,nthr:1\n"
    "onednn_verbose,v1,primitive,create:cache_miss,cpu,softmax,jit:avx2,"
    "forward_inference,src:f32::blocked:ab::f0 "
    "dst:f32::blocked:ab::f0,attr-scratchpad:user,alg:softmax_accurate "
    "axis:1,8x4,1\n"
    "onednn_verbose,v1,primitive,exec,cpu,softmax,jit:avx2,forward_inference,"
    "src:f32::blocked:ab::f0 "
    "dst:f32::blocked:ab::f0,attr-scratchpad:user,alg:softmax_accurate "
    "axis:1,8x4,4\n"
    "onednn_verbose,v1,primitive,exec,cpu,matmul,ref:any,undef,src:f32::"
    "blocked:ab::f0 wei:f32::blocked:ba::f0 "
    "dst:f32::blocked:ab::f0,attr-scratchpad:user,,8x2:2x4,50\n";

Ran Diff(std::string_view before, std::string_view after,
         std::string_view flags = "--json") {
  const Folder folder;
  return Shell(absl::StrCat("primcache diff ", folder.Write("a", before), " ",
                            folder.Write("b", after), " ", flags));
}

TEST(Diff, MatchesOpsAcrossVersionsAndNamesEachChange) {
  const Ran ran = Diff(kBefore, kAfter);
  EXPECT_NEAR(ran.Number("/seconds_lost"), 0.052, 1e-12);
  EXPECT_EQ(ran.Json("/changes/0/text"),
            R"("the kernel of matmul changed from gemm:jit to ref:any")");
  EXPECT_NEAR(ran.Number("/changes/0/seconds_lost"), 0.048, 1e-12);
  EXPECT_EQ(ran.Json("/changes/1/text"),
            R"("the thread count changed from 4 to 1")");
  EXPECT_EQ(ran.Json("/changes/2/text"), R"("the misses went from 0 to 1")");
  EXPECT_EQ(ran.Json("/ops/0/changes"),
            R"(["kernel gemm:jit to ref:any","layout ab:ab:ab to ab:ba:ab"])");
  EXPECT_EQ(ran.Json("/ops/1/changes"), R"(["misses 0 to 1"])");
  EXPECT_TRUE(Contains(Diff(kBefore, kAfter, "").out,
                       "version changed from 2.6.3 to 3.12.0"));
  EXPECT_TRUE(Contains(Diff(kAfter, kBefore, "").out, "B gained 52.0"));
}

TEST(Diff, BlamesNothingOnALongerRun) {
  const Ran ran = Diff(kBefore, absl::StrCat(kBefore, kBefore, kBefore));
  EXPECT_EQ(ran.Number("/scale"), 3);
  EXPECT_NEAR(ran.Number("/seconds_lost"), 0, 1e-12);
}

TEST(Diff, RefusesWhatHasNoTimesAndKeepsNamesText) {
  for (const char* name : {"reported/no_times.log", "snapshot_v1.json"}) {
    const Ran ran =
        Shell(absl::StrCat("primcache diff ", kLog, " ", Fixture(name)));
    EXPECT_EQ(ran.status, 1);
    EXPECT_TRUE(Contains(ran.err, "how long each op took"));
  }
  const std::string out =
      Diff(
          kBefore,
          absl::StrReplaceAll(kAfter, {{"ref:any", "ref\a"}, {"3.12.0", "\a"}}),
          "")
          .out;
  EXPECT_TRUE(Contains(out, "ref\\x07"));
  EXPECT_FALSE(Contains(out, "\a"));
}

}  // namespace
}  // namespace primcache::test::run_and_diff_test
