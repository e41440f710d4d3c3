#include "cli/run/child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "absl/cleanup/cleanup.h"

namespace primcache::cli {
namespace {

constexpr int kPauseMilliseconds = 100;

// All but those that stop a job, or that report a fault of this process.
sigset_t SignalsToPassOn() {
  sigset_t set;
  sigfillset(&set);
  for (int number : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGPIPE, SIGXFSZ,
                     SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    sigdelset(&set, number);
  return set;
}

// A signal to the whole group has reached the program already, but looks like
// any other. So a second process in the group answers whether it got it too.
// Afterwards it passes on what the program's own children still print.
[[noreturn]] void Witness(int questions, int output, int passed) {
  prctl(PR_SET_NAME, "witness");
  for (int number = 0; read(questions, &number, sizeof(number)) > 0;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    const timespec moment = {0, 20'000'000};
    const bool got = sigtimedwait(&one, nullptr, &moment) == number;
    send(questions, &got, sizeof(got), MSG_NOSIGNAL);
  }
  char text[4096];
  for (ssize_t size = 0; (size = read(output, text, sizeof(text))) > 0 &&
                         write(passed, text, size) == size;) {
  }
  _exit(0);
}

}  // namespace

absl::StatusOr<int> RunChild(
    const std::vector<std::string>& command, int passed,
    absl::FunctionRef<void(std::string_view)> on_output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  // If this signal were ignored, the exit status would be lost.
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  const sigset_t held = SignalsToPassOn();
  sigset_t outer;
  sigprocmask(SIG_BLOCK, &held, &outer);
  const int signals = signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK);
  int output[2] = {-1, -1};
  int failure[2] = {-1, -1};
  int witness[2] = {-1, -1};
  const absl::Cleanup restore = [&] {
    for (signalfd_siginfo late; read(signals, &late, sizeof(late)) > 0;) {
    }
    for (int file : {signals, output[0], failure[0], witness[0]}) close(file);
    sigprocmask(SIG_SETMASK, &outer, nullptr);
  };
  if (signals < 0 || pipe2(output, O_CLOEXEC) != 0 ||
      pipe2(failure, O_CLOEXEC) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, witness) != 0)
    return absl::ErrnoToStatus(errno, "cannot make a pipe");
  if (fork() == 0) {
    for (int file : {output[1], failure[1], witness[0], STDIN_FILENO})
      close(file);
    Witness(witness[1], output[0], passed);
  }
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &outer, nullptr);
    dup2(output[1], STDOUT_FILENO);
    execvp(command[0].c_str(), arguments.data());
    _exit(write(failure[1], &errno, sizeof(errno)) > 0 ? 127 : 126);
  }
  int cause = errno;
  for (int file : {output[1], failure[1], witness[1]}) close(file);
  if (child < 0 || read(failure[0], &cause, sizeof(cause)) > 0)
    return absl::ErrnoToStatus(cause, "cannot run " + command[0]);

  std::vector<char> buffer(size_t{64} << 10);
  const auto pass_output = [&] {
    const ssize_t size = read(output[0], buffer.data(), buffer.size());
    if (size > 0) on_output({buffer.data(), static_cast<size_t>(size)});
    return static_cast<int>(size);
  };
  pollfd events[] = {{output[0], POLLIN, 0}, {signals, POLLIN, 0}};
  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    if (poll(events, 2, kPauseMilliseconds) <= 0) {
      on_output({});
      continue;
    }
    if (events[0].revents != 0 && pass_output() <= 0) events[0].fd = -1;
    for (signalfd_siginfo sent; read(signals, &sent, sizeof(sent)) > 0;) {
      const auto number = static_cast<int>(sent.ssi_signo);
      if (number == SIGCHLD) continue;
      bool to_the_group = false;
      send(witness[0], &number, sizeof(number), MSG_NOSIGNAL);
      recv(witness[0], &to_the_group, sizeof(to_the_group), 0);
      if (!to_the_group) kill(child, number);
    }
  }
  int left = 0;
  ioctl(output[0], FIONREAD, &left);
  for (int size = 0; left > 0 && (size = pass_output()) > 0;) left -= size;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace primcache::cli
