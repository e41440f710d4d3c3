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
                             const Kernel& kernel) {
  // A warm-up may be compiling for more threads than this one can have.
  const device::Team team(target.engine->pool(), target.threads);
  target.threads = team.size();
  for (const std::optional<Signature>& tried :
       {Shrunk(op, target, kMostElements), std::optional(op)}) {
    if (!tried) continue;
    const absl::StatusOr<Choice> choice =
        ChooseExactly(*tried, target.engine->native(), target.math, kernel);
    // Some kernels take large ops only.
    if (choice.ok()) return PassesTrial(Assemble(*tried, target, *choice));
  }
  return absl::UnavailableError("oneDNN no longer offers the kernel");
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
  return Choose(op, target, FormOf(op, target), NoKernel);
}

absl::StatusOr<Plan> Verifier::Compile(const Signature& op,
                                       const Target& target,
                                       KernelTest avoided) {
  const std::string form = FormOf(op, target);
  std::chrono::nanoseconds trial_time{0};
  while (true) {
    ASSIGN_OR_RETURN(const Choice choice, Choose(op, target, form, avoided));
    const Kernel kernel = {choice.staging, choice.implementation()};
    std::string key = KeyOf(form, kernel);
    if (enabled_ && !choice.empty() && VerdictOn(key) != Verdict::kRight) {
      const auto start = std::chrono::steady_clock::now();
      const absl::StatusOr<bool> right =
          device::Guard([&] { return IsRight(op, target, kernel); });
      const auto time = std::chrono::steady_clock::now() - start;
      trial_time += time;
      // A trial that could not run proves nothing, so the next call tries
      // again.
      if (!right.ok()) return About("checking its kernel", right.status());
      const process::Lock lock(mutex_);
      stats_.time += time;
      if (verdicts_.size() >= kMostVerdicts)
        std::erase_if(verdicts_, [](const auto& old) {
          return old.second == Verdict::kRight;
        });
      Verdict& verdict = verdicts_[key];
      if (verdict == Verdict::kUntried) ++stats_.forms;
      if (verdict != Verdict::kWrong && !*right) {
        ++stats_.wrong;
        any_wrong_ = true;
        if (stats_.passed_over.size() < kMostNamed)
          stats_.passed_over.push_back(
              {std::string(kernel.implementation), ToString(op)});
      }
      if (verdict != Verdict::kWrong)
        verdict = *right ? Verdict::kRight : Verdict::kWrong;
      if (verdict == Verdict::kWrong) continue;
    }
    Plan plan = Assemble(op, target, choice);
    plan.form = std::move(key);
    plan.trial_time = trial_time;
    return plan;
  }
}

VerifyStats Verifier::stats() const {
  const process::Lock lock(mutex_);
  return stats_;
}

}  // namespace primcache::ops
