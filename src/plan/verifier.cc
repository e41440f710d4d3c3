#include "plan/verifier.h"

#include "device/guard.h"
#include "device/team.h"
#include "plan/form.h"
#include "plan/trial.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

// A larger op is tried in a smaller size, so that a trial takes a few
// milliseconds and a few megabytes whatever the op.
constexpr int64_t kMostElements = 1 << 18;
// Past this many, kernels that were right are forgotten, and tried again.
constexpr size_t kMostVerdicts = 4096;
constexpr size_t kMostNamed = 64;

std::string KeyOf(const std::string& form, const Kernel& kernel) {
  return absl::StrCat(form, static_cast<int>(kernel.staging),
                      kernel.implementation);
}

absl::StatusOr<bool> IsRight(const Signature& op, Target target,
                             Verifier::MakePlan make) {
  // A warm-up may be compiling for more threads than this one can have.
  const device::Team team(target.engine->pool(), target.threads);
  target.threads = team.size();
  absl::StatusOr<Plan> plan;
  if (const std::optional<Signature> small = Shrunk(op, target, kMostElements))
    plan = make(*small, target);
  // Some kernels take large ops only.
  if (!plan.ok()) plan = make(op, target);
  RETURN_IF_ERROR(plan.status());
  return PassesTrial(*plan);
}

}  // namespace

Verifier::Verdict Verifier::VerdictOn(const std::string& key) const {
  const process::Lock lock(mutex_);
  const auto found = verdicts_.find(key);
  return found != verdicts_.end() ? found->second : Verdict::kUntried;
}

absl::StatusOr<Choice> Verifier::Choose(const Signature& op,
                                        const Target& target,
                                        const std::string& form,
                                        KernelTest avoided) const {
  return ops::Choose(
      op, target.engine->native(), target.math, [&](const Kernel& kernel) {
        return avoided(kernel) ||
               (any_wrong_ &&
                VerdictOn(KeyOf(form, kernel)) == Verdict::kWrong);
      });
}

absl::StatusOr<Choice> Verifier::ChooseUntried(const Signature& op,
                                               const Target& target) const {
  return Choose(op, target, any_wrong_ ? FormOf(op, target) : "", NoKernel);
}

absl::StatusOr<bool> Verifier::Try(const Signature& op, const Target& target,
                                   const std::string& key,
                                   std::string_view name, MakePlan make,
                                   std::chrono::nanoseconds& time) {
  const auto start = std::chrono::steady_clock::now();
  const absl::StatusOr<bool> right =
      device::Guard([&] { return IsRight(op, target, make); });
  const auto spent = std::chrono::steady_clock::now() - start;
  time += spent;
  // A trial that could not run proves nothing, so the next call tries again.
  if (!right.ok()) return About("checking its kernel", right.status());
  const process::Lock lock(mutex_);
  stats_.time += spent;
  Verdict& verdict = Record(key);
  if (verdict == Verdict::kWrong) return false;
  if (verdict == Verdict::kUntried) ++stats_.forms;
  verdict = *right ? Verdict::kRight : Verdict::kWrong;
  if (*right) return true;
  ++stats_.wrong;
  any_wrong_ = true;
  if (stats_.passed_over.size() < kMostNamed)
    stats_.passed_over.push_back({std::string(name), ToString(op)});
  return false;
}

Verifier::Verdict& Verifier::Record(const std::string& key) {
  if (verdicts_.size() >= kMostVerdicts)
    std::erase_if(verdicts_, [](const auto& old) {
      return old.second != Verdict::kWrong;
    });
  return verdicts_[key];
}

absl::StatusOr<Plan> Verifier::Compile(const Signature& op,
                                       const Target& target, KernelTest avoided,
                                       std::optional<Choice> untried) {
  const std::string form = FormOf(op, target);
  std::chrono::nanoseconds trial_time{0};
  for (;; untried.reset()) {
    if (!untried) {
      ASSIGN_OR_RETURN(untried, Choose(op, target, form, avoided));
    }
    const Kernel kernel = {untried->staging, untried->implementation()};
    std::string key = KeyOf(form, kernel);
    if (enabled_ && !untried->empty() && VerdictOn(key) != Verdict::kRight) {
      const auto make = [&](const Signature& tried,
                            const Target& on) -> absl::StatusOr<Plan> {
        ASSIGN_OR_RETURN(
            const Choice choice,
            ChooseExactly(tried, on.engine->native(), on.math, kernel));
        return Assemble(tried, on, choice);
      };
      ASSIGN_OR_RETURN(
          const bool right,
          Try(op, target, key, kernel.implementation, make, trial_time));
      if (!right) continue;
    }
    Plan plan = Assemble(op, target, *untried);
    plan.form = std::move(key);
    plan.trial_time = trial_time;
    return plan;
  }
}

absl::StatusOr<bool> Verifier::Approves(const Signature& op,
                                        const Target& target,
                                        std::string_view name, MakePlan make,
                                        bool may_try) {
  const std::string key = FormOf(op, target).append(name);
  if (const Verdict known = VerdictOn(key); known != Verdict::kUntried)
    return known == Verdict::kRight;
  std::chrono::nanoseconds time{0};
  absl::StatusOr<bool> right = true;
  if (enabled_ && may_try) {
    right = Try(op, target, key, name, make, time);
  } else if (const absl::Status status = make(op, target).status();
             !status.ok()) {
    right = status;
  }
  const bool absent = absl::IsUnimplemented(right.status());
  if (absent || (right.ok() && !enabled_)) {
    const process::Lock lock(mutex_);
    Record(key) = absent ? Verdict::kAbsent : Verdict::kRight;
  }
  return absent ? false : right;
}

VerifyStats Verifier::stats() const {
  const process::Lock lock(mutex_);
  return stats_;
}

}  // namespace primcache::ops
