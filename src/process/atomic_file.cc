#include "process/atomic_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "primcache/context.h"

namespace primcache::process {
namespace {

// A pipe's reader gets this long to make room, so that one that has stopped
// cannot hold up the writer for ever.
constexpr int kPatienceMs = 2000;
// Long enough for other writers to save gigabytes.
constexpr auto kLongestTurn = std::chrono::minutes(2);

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

using Write = absl::FunctionRef<absl::Status(std::FILE*)>;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

absl::Status Failure(const std::string& path) {
  return absl::ErrnoToStatus(errno != 0 ? errno : EIO, "cannot write " + path);
}

absl::Status Fill(const std::string& path, const File& file, Write write) {
  if (file == nullptr) return Failure(path);
  absl::Status status = write(file.get());
  if (std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0)
    return Failure(path);
  return status;
}

absl::Status Append(const std::string& path, int patience_ms, Write write) {
  // Without O_NONBLOCK, this would wait for ever for a pipe to have a reader.
  std::pair pipe(
      open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK),
      patience_ms);
  if (pipe.first < 0) {
    return errno == ENXIO
               ? absl::FailedPreconditionError("cannot write " + path +
                                               ": nothing is reading it")
               : Failure(path);
  }
  const absl::Cleanup close_pipe = [&] { close(pipe.first); };
  return Fill(
      path,
      {fopencookie(&pipe, "w", {nullptr, WritePatiently, nullptr, nullptr}),
       std::fclose},
      write);
}

bool IsAt(int file, const std::string& path) {
  struct stat held = {};
  struct stat named = {};
  return fstat(file, &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

// Creates `draft` and locks it, or returns -1. Every writer of a file uses the
// same draft, so one that is there and not locked was left by a writer that was
// killed. A writer that has stopped is waited for until the deadline.
int TakeDraft(const std::string& draft, mode_t mode) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestTurn;
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  while (std::chrono::steady_clock::now() < deadline) {
    int file = open(draft.c_str(), kFlags | O_WRONLY | O_CREAT | O_EXCL, mode);
    const bool own = file >= 0;
    if (!own && errno == EEXIST) {
      // NFS locks only what is open for writing.
      file = open(draft.c_str(), kFlags | O_WRONLY);
      if (file < 0) file = open(draft.c_str(), kFlags | O_RDONLY);
      if (file < 0 && errno == ENOENT) continue;
    }
    if (file < 0) return -1;
    const bool busy =
        flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const bool held = !busy && IsAt(file, draft);
    if (held && own) return file;
    const int cause = held && unlink(draft.c_str()) != 0 ? errno : 0;
    close(file);
    if (errno = cause; cause != 0) return -1;
    if (busy) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  errno = ETIMEDOUT;
  return -1;
}

absl::Status Replace(const std::string& path, const std::string& target,
                     Write write) {
  struct stat old = {};
  const bool exists = stat(target.c_str(), &old) == 0;
  const std::string draft = target + ".primcache.tmp";
  const int descriptor =
      TakeDraft(draft, exists ? (old.st_mode & 0666) | 0600 : 0666);
  if (descriptor < 0) return Failure(path);
  const File file(fdopen(descriptor, "w"), std::fclose);
  const absl::Cleanup end_turn = [&] {
    if (IsAt(descriptor, draft)) unlink(draft.c_str());
    // A child that was forked meanwhile would keep the lock.
    flock(descriptor, LOCK_UN);
    if (file == nullptr) close(descriptor);
  };
  // Only a privileged process can give a file away, so each may fail.
  if (exists && fchown(descriptor, old.st_uid, old.st_gid) != 0)
    std::ignore = fchown(descriptor, -1, old.st_gid);
  if (absl::Status status = Fill(path, file, write); !status.ok())
    return status;
  if (exists) fchmod(descriptor, old.st_mode & 0777);
  if (fsync(descriptor) != 0 || !IsAt(descriptor, draft) ||
      std::rename(draft.c_str(), target.c_str()) != 0)
    return Failure(path);
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteAtomically(const std::string& path, Write write) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return Replace(path, Absolute(path), write);
  // These name an open file, such as a log that standard output goes to.
  if (path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
      path.starts_with("/proc/"))
    return Append(path, /*patience_ms=*/-1, write);
  if (!fs::is_regular_file(path, ignored))
    return Append(path, kPatienceMs, write);
  return Replace(path, fs::canonical(path, ignored), write);
}

std::string Absolute(const std::string& path) {
  std::error_code failed;
  const std::filesystem::path whole = std::filesystem::absolute(path, failed);
  return failed ? path : whole.string();
}

}  // namespace primcache::process

absl::Status primcache::internal::SaveText(const std::string& path,
                                           std::string_view text) {
  return process::WriteAtomically(path, [&](std::FILE* file) {
    std::fwrite(text.data(), 1, text.size(), file);
    return absl::OkStatus();
  });
}
