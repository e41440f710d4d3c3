// Has each kernel prove itself. The first time that a form of op gets a kernel,
// the kernel is put on trial, and if it is wrong the op gets the next kernel or
// layout. Thread-safe.

#ifndef PRIMCACHE_PLAN_VERIFIER_H_
#define PRIMCACHE_PLAN_VERIFIER_H_

#include <atomic>
#include <optional>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "plan/choice.h"
#include "plan/plan.h"
#include "primcache/stats.h"
#include "process/fork.h"

namespace primcache::ops {

class Verifier {
 public:
  explicit Verifier(bool enabled) : enabled_(enabled) {}

  // As ops::Choose(), but never a kernel that has failed a trial.
  absl::StatusOr<Choice> ChooseUntried(const Signature& op,
                                       const Target& target) const;
  // Compiles a canonical op with a kernel that has passed one, and is not
  // `avoided`. A Team of the target's size must be in force. `untried` saves
  // choosing again. May throw.
  absl::StatusOr<Plan> Compile(const Signature& op, const Target& target,
                               KernelTest avoided = NoKernel,
                               std::optional<Choice> untried = {});

  // For a kernel that is not chosen here. `make` gives a plan on it for an op
  // of the form of `op`, or fails as unimplemented. This says whether that plan
  // is to be had and is right; without `may_try`, whether it is to be had and
  // not known wrong.
  using MakePlan =
      absl::FunctionRef<absl::StatusOr<Plan>(const Signature&, const Target&)>;
  absl::StatusOr<bool> Approves(const Signature& op, const Target& target,
                                std::string_view name, MakePlan make,
                                bool may_try);

  VerifyStats stats() const;

 private:
  enum class Verdict { kUntried, kRight, kWrong, kAbsent };

  absl::StatusOr<Choice> Choose(const Signature& op, const Target& target,
                                const std::string& form,
                                KernelTest avoided) const;
  Verdict VerdictOn(const std::string& key) const;
  Verdict& Record(const std::string& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Holds a trial and records it. Adds the time that it took to `time`.
  absl::StatusOr<bool> Try(const Signature& op, const Target& target,
                           const std::string& key, std::string_view name,
                           MakePlan make, std::chrono::nanoseconds& time);

  const bool enabled_;
  std::atomic<bool> any_wrong_{false};
  mutable process::Mutex mutex_;
  // By form and kernel.
  std::unordered_map<std::string, Verdict> verdicts_ ABSL_GUARDED_BY(mutex_);
  VerifyStats stats_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_VERIFIER_H_
