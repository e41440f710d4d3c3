#include "process/exit.h"

#include <unistd.h>
#include <atomic>
#include <cstdlib>
#include <set>
#include <string>

#include "process/fork.h"

namespace primcache::process {
namespace {

constinit std::atomic<bool> exiting{false};

void StopCompiles() {
  if (!exiting.exchange(true)) LongSection::AwaitOthers();
}

constinit std::atomic<bool> background_started{false};
constinit std::atomic<bool> background_stopped{false};

// exit() destroys its thread's locals before any static.
void WatchIfMainThread() {
  struct Watch {
    ~Watch() {
      background_stopped = true;
      if (background_started) LongSection::AwaitOthers();
    }
  };
  if (gettid() != getpid()) return;
  [[maybe_unused]] thread_local const Watch watch;
}

[[maybe_unused]] const bool kWatching = (WatchIfMainThread(), true);

}  // namespace

void NoteBackgroundWork() {
  background_started = true;
  WatchIfMainThread();
}

absl::Status MayWorkInBackground() {
  return background_stopped ? absl::CancelledError("the process is exiting")
                            : MayCompile();
}

void NoteUseOf(std::string_view kind) {
  static auto* const mutex = new Mutex();
  static auto* const seen = new std::set<std::string, std::less<>>();
  const Lock lock(*mutex);
  if (seen->contains(kind)) return;
  seen->emplace(kind);
  std::atexit(StopCompiles);
}

bool Exiting() { return exiting; }

absl::Status MayRunSharedKernels() {
  if (!background_stopped && !exiting) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the process is exiting, and oneDNN may have freed the code that its "
      "kernels share");
}

absl::Status MayCompile() {
  if (!exiting) return LongSection::status();
  return absl::FailedPreconditionError(
      "the process is exiting, and oneDNN can no longer compile");
}

}  // namespace primcache::process
