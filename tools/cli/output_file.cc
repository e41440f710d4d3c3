#include "cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iostream>

#include "primcache/context.h"

namespace primcache::cli {

namespace fs = std::filesystem;

absl::Status WriteOutput(const std::string& path, std::string_view text) {
  if (path == "-") {
    std::cout << text;
    return absl::OkStatus();
  }
  return internal::SaveText(path, text);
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
