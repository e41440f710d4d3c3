// Compiles a manifest's ops before the first request needs them.

#ifndef PRIMCACHE_WARM_UP_H_
#define PRIMCACHE_WARM_UP_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/context.h"
#include "primcache/manifest.h"
#include "primcache/weights.h"

namespace primcache {
#pragma GCC visibility push(default)

// Each op of the manifest ends in one of the four counts, unless the warm-up is
// cancelled.
struct WarmProgress {
  size_t total = 0;
  size_t compiled = 0;
  size_t already_cached = 0;
  // This CPU or this oneDNN cannot build them.
  size_t failed = 0;
  // Warming evicts nothing, and leaves an eighth of the budget free.
  size_t no_room = 0;
  absl::Status first_failure;
  bool finished = false;
};

struct WarmOptions {
  // The threads that each op will run on. 0 for as many as the calling thread's
  // ops have.
  int op_threads = 0;
  // How many compile at once. 0 for one on each core.
  int compilers = 0;
  // Packed for each op that takes registered weights of their type, shape and
  // layout. Without this, a first call still has to pack.
  std::vector<Weights> weights = {};
  // Called after each op, on one of the warm-up's threads at a time.
  std::function<void(const WarmProgress&)> on_progress = {};
};

// Works in the background, the hottest op first, for the device of the calling
// thread's ops. What it compiles serves every session and thread. A request
// that comes early waits only for its own op. Thread-safe. The context must
// outlive it; the manifest need not.
class WarmUp {
 public:
  [[nodiscard]] WarmUp(Context& context, const Manifest& manifest,
                       WarmOptions options = {});
  // Cancels, and waits for the compiles under way.
  ~WarmUp();
  WarmUp(const WarmUp&) = delete;
  WarmUp& operator=(const WarmUp&) = delete;

  WarmProgress progress() const;
  void Cancel();
  // So `WarmUp(context, manifest).Wait()` is a blocking warm start. Ops that
  // fail or have no room are no error; a cancellation is.
  absl::StatusOr<WarmProgress> Wait();

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_WARM_UP_H_
