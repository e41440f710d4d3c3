#include "primcache/manifest.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::manifest_test {
namespace {

// 40 executions of 16 distinct ops.
const std::string kLog = Fixture("small.log");

void ExpectNoCompileAfterAWarmStart(const std::string& log) {
  const Folder folder;
  const Ran cold =
      Shell(absl::StrCat("primcache replay --json --checksum --save-manifest ",
                         folder.Path("saved"), " ", log));
  ASSERT_EQ(Shell(absl::StrCat("primcache manifest ", log, " -o ",
                               folder.Path("made")))
                .status,
            0);
  EXPECT_EQ(folder.Read("made"), folder.Read("saved"));
  for (const char* name : {"saved", "made"}) {
    const std::string command =
        absl::StrCat("primcache replay --warm ", folder.Path(name), " ", log);
    const Ran warm = Shell(command + " --json --checksum");
    EXPECT_EQ(warm.Number("/checksum"), cold.Number("/checksum"));
    EXPECT_EQ(warm.Number("/compiles"), 0);
    EXPECT_EQ(warm.Number("/warm/compiled"), cold.Number("/compiles"));
    // A replay on a device also copies bytes there.
    const auto events = [&](const char* verify, const char* filter) {
      return Shell(absl::StrCat(
                       "PRIMCACHE_VERIFY_KERNELS=", verify,
                       " ONEDNN_VERBOSE=profile ", command,
                       " | grep -v 'src.u8::blocked:a:.*dst.u8::blocked:a:' "
                       "| grep -E -o ',(create:|exec,)' | ",
                       filter))
          .out;
    };
    EXPECT_EQ(events("0", "uniq"), ",create:\n,exec,\n");
    // Trials execute during the warm-up, but all the replay's own come after
    // it.
    EXPECT_GE(std::stoi(events("1", "uniq -c | tail -n 1")),
              std::stoi(events("0", "grep -c exec")));
  }
}

TEST(WarmReplay, CompilesNothingAfterItsFirstExecution) {
  ExpectNoCompileAfterAWarmStart(kLog);
}

TEST(SharedWarmReplay, CompilesNothingAfterItsFirstExecution) {
  NEEDS_SHARED_DATA();
  ExpectNoCompileAfterAWarmStart(SharedData("logs/ocr_interleaved.log.gz"));
}

TEST(ManifestCommand, MergesAndLists) {
  const Folder folder;
  const std::string path = folder.Path("manifest");
  ASSERT_EQ(
      Shell(absl::StrCat("primcache manifest ", kLog, " -o ", path)).status, 0);
  const Ran one = Shell("primcache manifest --json " + path);
  EXPECT_EQ(one.Number("/count"), 16);
  ASSERT_EQ(Shell(absl::StrCat("iconv -t UTF-16 ", path,
                               " | gzip | primcache manifest - ", path, " ",
                               kLog, " -o ", path))
                .status,
            0);
  const Ran three = Shell("primcache manifest --json " + path);
  EXPECT_EQ(three.Number("/count"), 16);
  EXPECT_EQ(three.Number("/ops/0/uses"), 3 * one.Number("/ops/0/uses"));

  const Ran cut = Shell(
      absl::StrCat("head -n 3 ", path, " | primcache replay --warm - ", kLog));
  EXPECT_EQ(cut.status, 1);
  EXPECT_TRUE(Contains(cut.err, "cut short"));
  EXPECT_EQ(
      Shell(absl::StrCat("primcache replay --save-manifest /no/such ", kLog))
          .status,
      1);
  EXPECT_TRUE(Contains(
      Shell(absl::StrCat("primcache replay --save-manifest /dev/full ", kLog))
          .err,
      "No space"));
}

TEST(ManifestCommand, KilledOrOutOfRoomInASaveLeavesTheEarlierFileWhole) {
  const Folder folder;
  Manifest large;
  ASSERT_OK(large.AddRange(
      "softmax src=f32:*x8 dst=f32:*x8 algorithm=softmax_accurate axis=1", 1,
      500));
  const std::string earlier = "primcache-manifest 1\nend\n";
  const std::string save =
      absl::StrCat("ulimit -c 0; ulimit -f 4; primcache manifest ",
                   folder.Write("large", large.Text()), " -o ",
                   folder.Write("kept", earlier));
  // Past the limit on a file's size, the system kills the process in mid-write.
  EXPECT_GT(Shell("(" + save + "); exit $?").status, 128);
  EXPECT_EQ(folder.Read("kept"), earlier);
  const Ran refused = Shell("trap '' XFSZ; " + save);
  EXPECT_EQ(refused.status, 1);
  EXPECT_TRUE(Contains(refused.err, "cannot write"));
  EXPECT_EQ(folder.Read("kept"), earlier);
}

}  // namespace
}  // namespace primcache::test::manifest_test
