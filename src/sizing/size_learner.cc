#include "sizing/size_learner.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <system_error>
#include <utility>

#include "device/guard.h"
#include "device/onednn_cache.h"
#include "device/team.h"
#include "ops/native.h"
#include "plan/compile.h"
#include "primcache/stats.h"
#include "process/exit.h"
#include "process/thread_memory.h"
#include "signature/errors.h"

namespace primcache::sizing {
namespace {

constexpr size_t kMostForms = 1024;
constexpr size_t kLeastPlans = 3;
constexpr size_t kSamples = 12;
// A heap that has been in use for long has more gaps than a new one, and the
// budget must also cover compiles and measurements while they run.
constexpr double kWear = 1.4;

Recompile RecompileOf(const Plan& plan, const SizeLearner::Compile& compile) {
  // A caller's factory is long gone, so its primitive is copied.
  const dnnl::primitive custom = plan.signature.kind == OpKind::kCustom
                                     ? plan.primitive().native
                                     : dnnl::primitive();
  return [custom, op = plan.signature, target = plan.target, &compile] {
    return device::CompileFor(target.threads, [&]() -> absl::StatusOr<Plan> {
      RETURN_IF_ERROR(process::MayWorkInBackground());
      if (custom)
        return plan::CompileCustom(ops::Clone(custom.get_primitive_desc()),
                                   target);
      return compile(op, target);
    });
  };
}

// Compiles copies of these plans in turn, and returns what to charge for them
// over their `bytes`.
absl::StatusOr<double> MeasureOverEstimate(
    const std::vector<Recompile>& plans) {
  std::optional<device::OneDnnCachePause> pause;
  absl::Status status;
  size_t made = 0;
  size_t estimated = 0;
  const size_t kept =
      process::MeasureKept([&]() -> std::shared_ptr<const void> {
        if (!pause) pause.emplace();
        absl::StatusOr<Plan> copy = plans[made++ % plans.size()]();
        if (status = copy.status(); !status.ok()) return nullptr;
        estimated += copy->footprint.bytes;
        return std::make_shared<Plan>(*std::move(copy));
      });
  RETURN_IF_ERROR(status);
  if (made == 0) return absl::UnavailableError("memory cannot be measured");
  if (device::StateOfOneDnnCache().capacity > 0)
    return absl::AbortedError("the host has turned oneDNN's cache on");
  const double ratio =
      static_cast<double>(kept) / static_cast<double>(estimated);
  // Huge pages, or a heap that is shared with the host, read far too low.
  return std::max(kWear * ratio, 1.0);
}

// Copies would come out of oneDNN's cache, so that has to be emptied. This is
// not ours to do if the host has sized it, and not worth it with no budget.
bool MayMeasure(size_t budget) {
  const device::OneDnnCacheState cache = device::StateOfOneDnnCache();
  return cache.capacity == 0 || (!cache.set_by_host && budget != kUnlimited);
}

}  // namespace

bool SizeLearner::Tally::Add(size_t more, size_t enough) {
  bytes += more;
  if (++plans < kLeastPlans || bytes < std::max(enough, due)) return false;
  due = 4 * bytes;
  return true;
}

void SizeLearner::Form::Spread() {
  for (auto& [size, guessed] : classes) {
    int nearest = 1 << 30;
    for (const auto& [other_size, other] : classes) {
      if (guessed.measured || !other.measured ||
          std::abs(size - other_size) > nearest)
        continue;
      nearest = std::abs(size - other_size);
      *guessed.ratio = other.ratio->load();
    }
  }
}

SizeLearner::SizeLearner(Compile compile, std::function<void()> on_learnt)
    : compile_(std::move(compile)), on_learnt_(std::move(on_learnt)) {}

SizeLearner::Weight SizeLearner::Weigh(const std::shared_ptr<const Plan>& plan,
                                       size_t budget) {
  if (!plan->HasPrimitives()) return {plan->footprint.bytes};
  const bool measures = !plan->custom.reused && MayMeasure(budget);
  // Two classes to an octave.
  const auto size = static_cast<int>(
      2 * std::log2(1 + static_cast<double>(plan->footprint.tensor_bytes)));
  const process::Lock lock(mutex_);
  if (forms_.size() >= kMostForms && !forms_.contains(plan->footprint.form))
    forms_.erase(forms_.begin());
  std::shared_ptr<Form>& form = forms_[plan->footprint.form];
  if (form == nullptr) form = std::make_shared<Form>();
  const auto [place, is_new] = form->classes.try_emplace(size);
  Class& known = place->second;
  if (is_new) form->Spread();

  // The faults of one compile are a rough measure, but they show at once when
  // the table is far too low.
  const double ratio = *known.ratio;
  const size_t bytes =
      ratio == 0 && plan->footprint.faulted_bytes > 3 * plan->footprint.bytes
          ? plan->footprint.faulted_bytes
          : static_cast<size_t>((ratio > 0 ? ratio : kWear) *
                                static_cast<double>(plan->footprint.bytes));
  if (!measures) return {bytes, known.ratio};
  known.recent.push_back(plan);
  if (known.recent.size() > kSamples) known.recent.pop_front();
  // Less than this cannot matter to the budget, and more always does.
  const size_t enough = std::clamp<size_t>(budget / 32, 1 << 18, 1 << 22);
  const bool first_of_form =
      form->tally.due == 0 && form->tally.Add(bytes, enough);
  if (known.tally.Add(bytes, enough) || first_of_form) Queue(form, size);
  return {bytes, known.ratio};
}

void SizeLearner::Queue(const std::shared_ptr<Form>& form, int size_class) {
  Job job = {form, size_class, {}};
  for (const auto& weak : form->classes[size_class].recent) {
    if (const auto plan = weak.lock())
      job.plans.push_back(RecompileOf(*plan, compile_));
  }
  jobs_.push_back(std::move(job));
  if (Working() || closed_) return;
  process::NoteBackgroundWork();
  try {
    // This joins the last thread, which has let go of the mutex for good.
    thread_.Reset(std::make_unique<std::jthread>([this] { Work(); }));
    working_ = true;
  } catch (const std::system_error&) {
    // The process can have no more threads now. The next job tries again.
    working_ = false;
  }
}

// What a thread has freed lies scattered in its heap until it exits, and would
// spoil its next measurement. So each job gets a new thread.
void SizeLearner::Work() try {
  for (bool more = true; more;) std::thread([&] { more = DoNextJob(); }).join();
} catch (const std::exception&) {
  const process::Lock lock(mutex_);
  working_ = false;
}

bool SizeLearner::DoNextJob() {
  const process::LongSection section;
  process::Lock lock(mutex_);
  working_ = !jobs_.empty() && !closed_;
  if (!working_) return false;
  const Job job = std::move(jobs_.front());
  jobs_.pop_front();
  lock.unlock();
  device::Guard([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const double ratio, MeasureOverEstimate(job.plans));
    {
      const process::Lock hold(mutex_);
      Class& learnt = job.form->classes.at(job.size_class);
      // The plans of a class differ, and the budget must hold for the largest.
      *learnt.ratio =
          std::max(ratio, learnt.measured ? learnt.ratio->load() : 0);
      learnt.measured = true;
      job.form->Spread();
    }
    ++measurements_;
    on_learnt_();
    return absl::OkStatus();
  }).IgnoreError();
  return true;
}

void SizeLearner::AwaitIdle() {
  const auto working = [&] {
    const process::Lock lock(mutex_);
    return Working();
  };
  // A condition variable would not survive a fork with its waiters.
  while (working()) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void SizeLearner::Close() {
  closed_ = true;
  AwaitIdle();
  const process::Lock lock(mutex_);
  thread_.Reset();
  jobs_.clear();
}

}  // namespace primcache::sizing
