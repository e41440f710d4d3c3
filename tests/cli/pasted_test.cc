// Files as a chat, a forum or a broken download leaves them.

#include <string>

#include "absl/strings/str_cat.h"
#include "cli/json.h"
#include "support/shell.h"

namespace primcache::test::pasted_test {
namespace {

constexpr std::string_view kLine =
    "onednn_verbose,primitive,exec,cpu,softmax,ref:any,forward_inference,"
    "src_f32::blocked:ab::f0 dst_f32::blocked:ab::f0,,alg:softmax_accurate "
    "axis:1,4x32,0.125";

TEST(Pasted, LogsGiveTheirValues) {
  const cli::Json all =
      cli::Json::parse(Shell("cat " + Fixture("pasted/expected.json")).out);
  ASSERT_EQ(all.size(), 2);
  for (const auto& [name, commands] : all.items()) {
    for (const char* filter : {"cat", "iconv -f UTF-8 -t UTF-16BE"}) {
      for (const auto& [command, values] : commands.items()) {
        const Ran ran =
            Shell(absl::StrCat(filter, " <", Fixture("pasted/" + name),
                               " | primcache ", command, " --json -"));
        for (const auto& [key, value] : values.items())
          EXPECT_EQ(ran.Number("/" + key), value) << name << " " << key;
      }
    }
  }
}

TEST(Pasted, ProseAndMarkupMayFollowTheTime) {
  const Folder folder;
  std::string text;
  for (const char* after : {".", "`", "```", "</code>", "**", ")", " |",
                            ", which is slow", "ms", "。"})
    absl::StrAppend(&text, kLine, after, "\n");
  const Ran ran = Shell("primcache stats --json " + folder.Write("log", text));
  EXPECT_EQ(ran.Number("/executions"), 10);
  EXPECT_EQ(ran.Number("/distinct_signatures"), 1);
}

TEST(Pasted, AdviceNamesAReferenceKernelThatTakesTheTime) {
  const Folder folder;
  const Ran ran = Shell("primcache advise " + folder.Write("log", kLine));
  for (const char* phrase : {"ref:any", "layouts", "ONEDNN_VERBOSE=dispatch"})
    EXPECT_TRUE(Contains(ran.out, phrase));
}

TEST(Pasted, ASnapshotIsReadInsideAFenceAndItsDamageIsNamed) {
  const std::string file = Fixture("snapshot_v1.json");
  const auto stats = [&](std::string_view make) {
    return Shell(
        absl::StrCat("(", make, ") <", file, " | primcache stats --json -"));
  };
  EXPECT_EQ(stats("echo 'Here:'; echo '```json'; cat; echo '```'").out,
            stats("cat").out);
  EXPECT_TRUE(Contains(stats("head -c 300").err, "cut short"));
  EXPECT_TRUE(Contains(stats("sed 's/by_session/other/'").err,
                       "lacks the field \"by_session\""));
  EXPECT_TRUE(
      Contains(stats("sed 's/\"by_kind\"/by_kind/'").err, "stops being JSON"));
}

TEST(Pasted, AMacsZipMayHaveAccentsInItsNames) {
  EXPECT_EQ(
      Shell("primcache stats --json " + Fixture("pasted/accent_from_a_mac.zip"))
          .Number("/executions"),
      2);
}

TEST(Pasted, AnXzFileIsReadAsFarAsItGoes) {
  const std::string file = Fixture("reported/small.log.xz");
  const Ran ran = Shell("head -c -40 " + file + " | primcache stats --json -");
  EXPECT_GT(ran.Number("/executions"), 0);
  EXPECT_TRUE(Contains(ran.err, "cut short"));
}

TEST(Pasted, AnEventOfEndlessValuesIsRefused) {
  const Ran ran = Shell(
      R"((printf '{"traceEvents":[{"args":['; yes 0, | head -n 3000000) | primcache stats -)");
  EXPECT_EQ(ran.status, 1);
  EXPECT_TRUE(Contains(ran.err, "64 MiB"));
}

}  // namespace
}  // namespace primcache::test::pasted_test
