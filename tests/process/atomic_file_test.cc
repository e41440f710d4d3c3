#include "process/atomic_file.h"

#include <csignal>
#include <filesystem>
#include <iterator>
#include <string>

#include "primcache/primcache.h"
#include "support/scenario.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::atomic_file_test {
namespace {

namespace fs = std::filesystem;

int64_t FilesIn(const Folder& folder) {
  return std::distance(fs::directory_iterator(folder.Path("")), {});
}

TEST(ASave, RemovesWhatAKilledOneLeft) {
  const Folder folder;
  const std::string path = folder.Write("file", "old");
  EXPECT_EXIT(process::WriteAtomically(path,
                                       [](std::FILE*) {
                                         std::raise(SIGKILL);
                                         return absl::OkStatus();
                                       })
                  .IgnoreError(),
              testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(folder.Read("file"), "old");
  ASSERT_OK(internal::SaveText(path, "new"));
  EXPECT_EQ(folder.Read("file"), "new");
  EXPECT_EQ(FilesIn(folder), 1);
}

TEST(ASave, ThatFailsLeavesTheOldFileAndNoOther) {
  const Folder folder;
  EXPECT_FAILS(process::WriteAtomically(
                   folder.Write("file", "old"),
                   [](std::FILE*) { return absl::AbortedError("no"); }),
               "no");
  EXPECT_EQ(folder.Read("file"), "old");
  EXPECT_EQ(FilesIn(folder), 1);
}

TEST(ASave, KeepsTheFilesPermissions) {
  const Folder folder;
  const std::string path = folder.Write("file", "old");
  for (const int mode : {0600, 0666, 0440}) {
    fs::permissions(path, fs::perms(mode));
    ASSERT_OK(internal::SaveText(path, "new"));
    EXPECT_EQ(fs::status(path).permissions(), fs::perms(mode));
  }
}

TEST(ASave, HasTheFileToItselfUntilItEnds) {
  const Folder folder;
  const std::string path = folder.Write("file", "");
  OnThreads(4, [&](int) {
    for (int i = 0; i < 10; ++i) {
      EXPECT_OK(process::WriteAtomically(path, [&](std::FILE* file) {
        std::fputs((folder.Read("file") + "x").c_str(), file);
        return absl::OkStatus();
      }));
    }
  });
  EXPECT_EQ(folder.Read("file"), std::string(40, 'x'));
}

}  // namespace
}  // namespace primcache::test::atomic_file_test
