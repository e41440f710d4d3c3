#include "process/exit.h"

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

}  // namespace

void NoteUseOf(std::string_view kind) {
  static auto* const mutex = new Mutex();
  static auto* const seen = new std::set<std::string, std::less<>>();
  const std::lock_guard lock(*mutex);
  if (seen->contains(kind)) return;
  seen->emplace(kind);
  std::atexit(StopCompiles);
}

absl::Status MayCompile() {
  if (!exiting) return LongSection::status();
  return absl::FailedPreconditionError(
      "the process is exiting, and oneDNN can no longer compile");
}

}  // namespace primcache::process
