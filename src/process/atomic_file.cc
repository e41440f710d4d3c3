#include "process/atomic_file.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace primcache::process {

absl::Status WriteAtomically(const std::string& path,
                             absl::FunctionRef<void(std::FILE*)> write) {
  namespace fs = std::filesystem;
  const auto failure = [&] {
    return absl::ErrnoToStatus(errno != 0 ? errno : EIO,
                               "cannot write " + path);
  };
  std::error_code ignored;
  const bool exists = fs::exists(path, ignored);
  // These name an open file, such as a log that standard output goes to.
  const bool descriptor = path.starts_with("/dev/std") ||
                          path.starts_with("/dev/fd/") ||
                          path.starts_with("/proc/");
  const bool in_place =
      exists && (descriptor || !fs::is_regular_file(path, ignored));
  const std::string target =
      exists && !in_place ? fs::canonical(path, ignored).string() : path;
  const std::string written =
      in_place ? path
               : absl::StrCat(target, ".", absl::Hex(std::random_device()()),
                              ".tmp");

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      std::fopen(written.c_str(), in_place ? "ae" : "wxe"), std::fclose);
  if (file == nullptr) return failure();
  absl::Cleanup remove = [&] {
    if (!in_place) unlink(written.c_str());
  };
  write(file.get());
  if (std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0)
    return failure();
  if (!in_place && (fsync(fileno(file.get())) != 0 ||
                    std::rename(written.c_str(), target.c_str()) != 0))
    return failure();
  std::move(remove).Cancel();
  return absl::OkStatus();
}

}  // namespace primcache::process
