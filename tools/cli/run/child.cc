#include "cli/run/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>

#include "absl/cleanup/cleanup.h"

namespace primcache::cli {
namespace {

constexpr int kPauseMilliseconds = 100;
constexpr int kStopSignals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};

constinit std::atomic<pid_t> running = 0;

// What the terminal sends has reached the program already.
void PassOn(int number, siginfo_t* sent, void* /*context*/) {
  if (running > 0 && sent->si_code != SI_KERNEL) kill(running, number);
}

std::optional<int> Wait(pid_t child, int options) {
  int status = 0;
  if (waitpid(child, &status, options) != child) return std::nullopt;
  running = 0;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

absl::StatusOr<int> RunChild(
    const std::vector<std::string>& command,
    absl::FunctionRef<void(std::string_view)> on_output) {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) != 0)
    return absl::ErrnoToStatus(errno, "cannot make a pipe");
  const absl::Cleanup close_pipe = [&] { close(ends[0]); };
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  // If this signal were ignored, the exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, command[0].c_str(), &actions,
                                   nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (failure != 0)
    return absl::ErrnoToStatus(failure, "cannot run " + command[0]);

  running = child;
  struct sigaction passing = {};
  passing.sa_sigaction = PassOn;
  passing.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int number : kStopSignals) sigaction(number, &passing, nullptr);
  const absl::Cleanup restore = [] {
    for (const int number : kStopSignals) std::signal(number, SIG_DFL);
  };

  std::vector<char> buffer(size_t{64} << 10);
  std::optional<int> status;
  // A process that the program leaves behind may keep the pipe open.
  while (!status) {
    pollfd output = {ends[0], POLLIN, 0};
    if (poll(&output, 1, kPauseMilliseconds) <= 0) {
      on_output({});
      status = Wait(child, WNOHANG);
      continue;
    }
    const ssize_t size = read(ends[0], buffer.data(), buffer.size());
    if (size > 0) {
      on_output({buffer.data(), static_cast<size_t>(size)});
    } else {
      status = Wait(child, 0);
    }
  }
  // It may have written once more between the pause and its end.
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  if (const ssize_t size = read(ends[0], buffer.data(), buffer.size());
      size > 0)
    on_output({buffer.data(), static_cast<size_t>(size)});
  return *status;
}

}  // namespace primcache::cli
