#include "process/atomic_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <memory>
#include <random>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "primcache/context.h"

namespace primcache::process {
namespace {

// A pipe's reader gets this long to make room, so that one that has stopped
// cannot hold up the writer for ever.
constexpr int kPatienceMs = 2000;

// Writes to a descriptor that does not block, and gets EPIPE in place of
// SIGPIPE.
ssize_t WritePatiently(void* cookie, const char* data, size_t size) {
  const auto [descriptor, patience] =
      *static_cast<std::pair<int, int>*>(cookie);
  sigset_t pipe_signal;
  sigset_t before;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
  size_t done = 0;
  for (pollfd room = {descriptor, POLLOUT, 0}; done < size;) {
    const ssize_t count = write(descriptor, data + done, size - done);
    done += std::max<ssize_t>(count, 0);
    if (count < 0 &&
        ((errno != EAGAIN && errno != EINTR) || poll(&room, 1, patience) == 0))
      break;
  }
  const int cause = errno == EAGAIN ? ETIMEDOUT : errno;
  if (const timespec none = {}; done < size && cause == EPIPE)
    sigtimedwait(&pipe_signal, nullptr, &none);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  // After one failure, the rest does not wait again.
  if (done < size) static_cast<std::pair<int, int>*>(cookie)->second = 0;
  return static_cast<ssize_t>(done);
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

  // Without O_NONBLOCK, this would wait for ever for a pipe to have a reader.
  std::pair pipe(in_place ? open(path.c_str(),
                                 O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK)
                          : -1,
                 descriptor ? -1 : kPatienceMs);
  if (in_place && pipe.first < 0) {
    return errno == ENXIO
               ? absl::FailedPreconditionError("cannot write " + path +
                                               ": nothing is reading it")
               : failure();
  }
  const absl::Cleanup close_pipe = [&] {
    if (in_place) close(pipe.first);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      in_place
          ? fopencookie(&pipe, "w", {nullptr, WritePatiently, nullptr, nullptr})
          : std::fopen(written.c_str(), "wxe"),
      std::fclose);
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

absl::Status primcache::internal::SaveText(const std::string& path,
                                           std::string_view text) {
  return process::WriteAtomically(path, [&](std::FILE* file) {
    std::fwrite(text.data(), 1, text.size(), file);
  });
}
