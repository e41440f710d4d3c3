#include "process/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace primcache::process {
namespace {

// Fails for a pipe with no reader, where fopen() would wait for one for ever.
std::FILE* OpenInPlace(const std::string& path) {
  const int descriptor =
      open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  std::FILE* file = fcntl(descriptor, F_SETFL, O_APPEND) == 0
                        ? fdopen(descriptor, "a")
                        : nullptr;
  if (file == nullptr) close(descriptor);
  return file;
}

}  // namespace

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
      in_place ? OpenInPlace(path) : std::fopen(written.c_str(), "wxe"),
      std::fclose);
  if (file == nullptr && errno == ENXIO)
    return absl::FailedPreconditionError("cannot write " + path +
                                         ": nothing is reading it");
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
