// The inside of a WarmUp. Thread-safe.

#ifndef PRIMCACHE_WARM_WARM_START_H_
#define PRIMCACHE_WARM_WARM_START_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <thread>
#include <vector>

#include "plan/plan.h"
#include "primcache/warm_up.h"
#include "process/fork.h"
#include "store/store.h"

namespace primcache::runtime {

class Runtime;

Manifest ManifestOf(Runtime& runtime);

class WarmStart {
 public:
  // `runtime` must outlive this. Throws on failure.
  WarmStart(Runtime& runtime, const Manifest& manifest, WarmOptions options);
  ~WarmStart();

  WarmProgress progress() const;
  void Cancel() { cancelled_ = true; }
  absl::StatusOr<WarmProgress> Wait();

 private:
  using Nodes = std::vector<std::weak_ptr<const store::Node>>;

  absl::Status Run();
  // Compiles the op, or all the pieces that serve its other sizes too.
  absl::StatusOr<store::Prepared> Prepare(const Signature& op, Nodes& nodes);
  void CompileAll();
  void Compile(size_t index);
  absl::Status PackWeights();
  bool Stopped() const;

  Runtime& runtime_;
  const std::vector<Manifest::Entry> entries_;
  const WarmOptions options_;
  ops::Target target_;
  // For each entry. Weak, so that an eviction frees it.
  std::vector<Nodes> nodes_;
  std::atomic<bool> cancelled_{false};
  std::atomic<bool> full_{false};

  // Held around `on_progress`, which may ask for the progress.
  process::PlainMutex reporting_;
  mutable process::PlainMutex mutex_;
  std::condition_variable_any finished_;
  WarmProgress progress_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_WARM_WARM_START_H_
