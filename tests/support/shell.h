// Running the built programs, and the files that they are given.

#ifndef PRIMCACHE_TESTS_SUPPORT_SHELL_H_
#define PRIMCACHE_TESTS_SUPPORT_SHELL_H_

#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace primcache::test {

struct Ran {
  int status = 0;
  std::string out;
  std::string err;

  // From the JSON on standard output, by a pointer such as
  // "/baseline/checksum". Both throw if it is not there, or the output is not
  // strict JSON.
  double Number(const std::string& pointer) const;
  std::string Json(const std::string& pointer) const;
};

// Through the shell, with the built programs first on the PATH.
Ran Shell(const std::string& command);

// The path of a built program or library.
std::string Built(std::string_view name);

// These paths are quoted for the shell.
std::string Fixture(std::string_view name);
std::string SharedData(std::string_view name);
bool HasSharedData();

// A folder that goes when the scope ends.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::string Path(std::string_view name) const;
  // Returns the path.
  std::string Write(std::string_view name, std::string_view content) const;
  std::string Read(std::string_view name) const;

 private:
  std::string path_;
};

testing::AssertionResult Contains(std::string_view text,
                                  std::string_view phrase);

}  // namespace primcache::test

#define NEEDS_SHARED_DATA()                \
  if (!::primcache::test::HasSharedData()) \
  GTEST_SKIP() << "../shared/data is absent"

#endif  // PRIMCACHE_TESTS_SUPPORT_SHELL_H_
