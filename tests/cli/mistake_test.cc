// Mistakes that a first user of the tool makes.

#include <string>

#include "absl/strings/str_cat.h"
#include "support/shell.h"

namespace primcache::test::mistake_test {
namespace {

const std::string kLog = Fixture("small.log");

TEST(AFileOfAnotherSort, IsNamedWithTheCommandsThatReadIt) {
  struct Case {
    const char* command;
    const char* file;
    const char* phrase;
  };
  for (const Case& one :
       {Case{"replay", "trace_v1.json",
             "is a trace, not a log; read it with stats"},
        Case{"manifest", "snapshot_v1.json",
             "is a snapshot, not a log; read it with stats or top"},
        Case{"stats", "version_1.manifest",
             "is a manifest, not a log; read it with manifest"},
        Case{"top", "trace_v1.json", "is a trace, not a snapshot"}}) {
    const Ran ran =
        Shell(absl::StrCat("primcache ", one.command, " ", Fixture(one.file)));
    EXPECT_EQ(ran.status, 1);
    EXPECT_TRUE(Contains(ran.err, one.phrase));
  }
}

TEST(AMistypedCommand, IsAnsweredWithTheRealOnes) {
  const Ran ran = Shell("primcache stat x");
  EXPECT_EQ(ran.status, 2);
  EXPECT_TRUE(Contains(ran.err, "primcache: there is no command \"stat\""));
  EXPECT_TRUE(Contains(ran.err, " stats advise"));
}

TEST(Replay, SaysWhichSettingsItIgnores) {
  const Ran ran = Shell(
      "PRIMCACHE_BUDGET=1MiB primcache replay --shape-capacity 3 " + kLog);
  EXPECT_EQ(ran.status, 0);
  EXPECT_TRUE(Contains(ran.err, "give --budget"));
  EXPECT_TRUE(Contains(ran.err, "without --session clearing"));
}

TEST(Stats, PassesNoGateOnALogThatIsCutShort) {
  const std::string stats = "| primcache stats - --fail-under 0%";
  EXPECT_EQ(Shell("gzip <" + kLog + stats).status, 0);
  const Ran cut = Shell("gzip <" + kLog + "| head -c -20" + stats);
  EXPECT_EQ(cut.status, 1);
  EXPECT_TRUE(Contains(cut.err, "so the hit rate is unknown"));
}

TEST(Stats, ReadsEveryLineThatTheManualsCaptureGives) {
  const Ran ran = Shell("ONEDNN_VERBOSE=profile,debuginfo=1 primcache replay " +
                        kLog + " " + kLog + "| primcache stats --json -");
  EXPECT_EQ(ran.Number("/skipped_lines"), 0) << ran.err;
  EXPECT_TRUE(Contains(ran.Json("/remarks"), "keeps primitives itself"));
}

TEST(ABudgetThatEvicts, IsWhatTheToolSaysToRaise) {
  const Folder folder;
  const Ran replay =
      Shell(absl::StrCat("PRIMCACHE_STATS_FILE=", folder.Path("snapshot"),
                         " primcache replay --budget 64 --trace ",
                         folder.Path("trace"), " ", kLog));
  ASSERT_EQ(replay.status, 0) << replay.err;
  const Ran stats = Shell("primcache stats --json " + folder.Path("snapshot"));
  EXPECT_EQ(stats.Number("/distinct_signatures"), 16);
  EXPECT_TRUE(
      Contains(stats.Json("/remarks"), "PRIMCACHE_BUDGET, which is 64 B"));
  EXPECT_TRUE(Contains(Shell("primcache advise " + folder.Path("trace")).out,
                       "PRIMCACHE_BUDGET=256MiB PRIMCACHE_CAPACITY=4096"));
}

TEST(Stats, TellsMissesThatCompiledNothing) {
  const Folder folder;
  Shell(absl::StrCat("PRIMCACHE_STATS_FILE=", folder.Path("snapshot"),
                     " primcache replay --threads 2 ", kLog));
  // Each thread misses 16 times in 40 calls, and they share the compiles.
  EXPECT_TRUE(Contains(Shell("primcache stats " + folder.Path("snapshot")).out,
                       "80.0% of calls: 16 misses needed none"));
}

}  // namespace
}  // namespace primcache::test::mistake_test
