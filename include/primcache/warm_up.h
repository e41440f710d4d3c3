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

// Unless the warm-up is cancelled, each op of the manifest ends up counted in
// one of `compiled`, `already_cached`, `failed` and `no_room`.
struct WarmProgress {
  size_t total = 0;
  size_t compiled = 0;
  // With those that need no primitive.
  size_t already_cached = 0;
  // Ops that this CPU or this version of oneDNN cannot compile.
  size_t failed = 0;
  // Ops that did not fit. A warm-up evicts nothing, and leaves an eighth of the
  // budget free.
  size_t no_room = 0;
  absl::Status first_failure;
  bool finished = false;
};

struct WarmOptions {
  // The number of threads that each op will run on. 0 means the number that an
  // op would get on the calling thread.
  int op_threads = 0;
  // How many ops to compile at once. 0 means one for each core.
  int compilers = 0;
  // Weights to pack in advance. Each is packed for every op in the manifest
  // that takes registered weights of the same type, shape and layout. Weights
  // that are not listed here are packed by the first call that uses them.
  std::vector<Weights> weights = {};
  // Called after each op, on one of the warm-up's threads. Calls never overlap.
  std::function<void(const WarmProgress&)> on_progress = {};
};

// Compiles a manifest's ops in the background, the most used first, for the
// device that the calling thread's ops run on. Every session and thread can use
// the compiled plans. A request that arrives during the warm-up waits only for
// the op that it needs.
//
// In a session other than the default one, the plans count against that
// session, and go with it unless another session has used them.
//
// Thread-safe. The context must outlive the WarmUp; the manifest need not.
class WarmUp {
 public:
  [[nodiscard]] WarmUp(Context& context, const Manifest& manifest,
                       WarmOptions options = {});
  // Cancels the warm-up, and waits for the compiles that are in progress.
  ~WarmUp();
  WarmUp(const WarmUp&) = delete;
  WarmUp& operator=(const WarmUp&) = delete;

  WarmProgress progress() const;
  void Cancel();
  // Blocks until the warm-up ends, so `WarmUp(context, manifest).Wait()` is a
  // blocking warm start. Returns an error if the warm-up was cancelled. Ops
  // that fail or do not fit are counted in the result, and are not errors.
  absl::StatusOr<WarmProgress> Wait();

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_WARM_UP_H_
