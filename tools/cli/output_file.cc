#include "cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/str_cat.h"

namespace primcache::cli {

namespace fs = std::filesystem;

absl::Status WriteOutput(const std::string& path, std::string_view text) {
  if (path == "-") {
    std::cout << text;
    return absl::OkStatus();
  }
  std::error_code ignored;
  const fs::file_status there = fs::symlink_status(path, ignored);
  const bool in_place = fs::exists(there) && !fs::is_regular_file(there);
  const std::string written =
      in_place ? path : absl::StrCat(path, ".", getpid(), ".tmp");
  std::ofstream file(written, std::ios::binary);
  file << text;
  file.close();
  if (file && (in_place || std::rename(written.c_str(), path.c_str()) == 0))
    return absl::OkStatus();
  const int cause = errno;
  if (!in_place) fs::remove(written, ignored);
  return absl::ErrnoToStatus(cause != 0 ? cause : EIO, "cannot write " + path);
}

absl::Status CheckIsNoInput(const std::string& path,
                            std::span<const std::string> inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code ignored; fs::equivalent(path, input, ignored))
      return absl::InvalidArgumentError(
          path + " is also an input, and would be overwritten");
  }
  return absl::OkStatus();
}

absl::Status CheckWritable(const std::string& path) {
  if (fs::exists(path) ||
      access(fs::absolute(path).parent_path().c_str(), W_OK) == 0)
    return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

}  // namespace primcache::cli
