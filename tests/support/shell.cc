#include "support/shell.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace primcache::test {
namespace {

constexpr std::string_view kSharedData =
    PRIMCACHE_SOURCE_DIR "/../shared/data/";

nlohmann::json At(const std::string& text, const std::string& pointer) {
  return nlohmann::json::parse(text).at(nlohmann::json::json_pointer(pointer));
}

}  // namespace

double Ran::Number(const std::string& pointer) const {
  return At(out, pointer).get<double>();
}

std::string Ran::Json(const std::string& pointer) const {
  return At(out, pointer).dump();
}

Ran Shell(const std::string& command) {
  const Folder folder;
  const std::string line = absl::StrCat(
      "export PATH='" PRIMCACHE_BIN_DIR "':\"$PATH\"; { ", command,
      "\n} </dev/null >", folder.Path("out"), " 2>", folder.Path("err"));
  // NOLINTNEXTLINE(bugprone-command-processor): tests write shell pipelines.
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, folder.Read("out"),
          folder.Read("err")};
}

std::string Built(std::string_view name) {
  return absl::StrCat(PRIMCACHE_BIN_DIR "/", name);
}

std::string Fixture(std::string_view name) {
  return absl::StrCat("'" PRIMCACHE_SOURCE_DIR "/tests/fixtures/", name, "'");
}

std::string SharedData(std::string_view name) {
  return absl::StrCat("'", kSharedData, name, "'");
}

bool HasSharedData() { return std::filesystem::is_directory(kSharedData); }

Folder::Folder() : path_(testing::TempDir() + "primcache-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) std::abort();
}

Folder::~Folder() { std::filesystem::remove_all(path_); }

std::string Folder::Path(std::string_view name) const {
  return absl::StrCat(path_, "/", name);
}

std::string Folder::Write(std::string_view name,
                          std::string_view content) const {
  std::ofstream(Path(name), std::ios::binary) << content;
  return Path(name);
}

std::string Folder::Read(std::string_view name) const {
  std::ifstream file(Path(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

testing::AssertionResult Contains(std::string_view text,
                                  std::string_view phrase) {
  return testing::AssertionResult(text.find(phrase) != std::string_view::npos)
         << "the text is: " << text.substr(0, 4000);
}

}  // namespace primcache::test
