// Has each kernel prove itself. The first time that a form of op gets a kernel,
// the kernel is put on trial, and if it is wrong the op gets the next kernel or
// layout. So it does if a primitive fails the check of its first run.
// Thread-safe.

#ifndef PRIMCACHE_VERIFY_VERIFIER_H_
#define PRIMCACHE_VERIFY_VERIFIER_H_

#include <atomic>
#include <optional>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "ops/choice.h"
#include "plan/plan.h"
#include "primcache/stats.h"
#include "process/fork.h"

namespace primcache::verify {

class Verifier {
 public:
  explicit Verifier(bool enabled) : enabled_(enabled) {}

  // As ops::Choose(), but never a kernel that has failed a trial.
  absl::StatusOr<ops::Choice> ChooseUntried(const Signature& op,
                                            const plan::Target& target) const;
  // Compiles a canonical op with a kernel that has passed one, and is not
  // `avoided`. A Team of the target's size must be in force. `untried` saves
  // choosing again. May throw.
  absl::StatusOr<plan::Plan> Compile(const Signature& op,
                                     const plan::Target& target,
                                     ops::KernelTest avoided = ops::NoKernel,
                                     std::optional<ops::Choice> untried = {});

  // Whether a plan that calls oneDNN directly is right. `make` gives such a
  // plan for an op of the form of `op`.
  using MakePlan = absl::FunctionRef<absl::StatusOr<plan::Plan>(
      const Signature&, const plan::Target&)>;
  absl::StatusOr<bool> Approves(const Signature& op, const plan::Target& target,
                                std::string_view name, MakePlan make,
                                std::chrono::nanoseconds& time);

  VerifyStats stats() const;

 private:
  enum class Verdict { kUntried, kRight, kWrong };

  absl::StatusOr<ops::Choice> Choose(const Signature& op,
                                     const plan::Target& target,
                                     const std::string& form,
                                     ops::KernelTest avoided) const;
  // Records a kernel as wrong for the form that has this key.
  void PassOver(const std::string& key, std::string_view name,
                const Signature& op) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Verdict VerdictOn(const std::string& key) const;
  Verdict& Record(const std::string& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Holds a trial and records it. Adds the time that it took to `time`.
  absl::StatusOr<bool> Try(const Signature& op, const plan::Target& target,
                           const std::string& key, std::string_view name,
                           MakePlan make, std::chrono::nanoseconds& time);

  const bool enabled_;
  std::atomic<bool> any_wrong_{false};
  mutable process::Mutex mutex_;
  // By form and kernel.
  std::unordered_map<std::string, Verdict> verdicts_ ABSL_GUARDED_BY(mutex_);
  VerifyStats stats_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_VERIFIER_H_
