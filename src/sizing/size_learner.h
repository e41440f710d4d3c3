// Learns what plans really weigh in this process. The table in footprint.cc is
// the first guess. Once the plans of one form and class of size are enough to
// matter, a short-lived thread measures copies of them. It counts only its own
// page faults and allocations, so other threads do not disturb it. The largest
// measurement stands, and never less than the table's guess. Thread-safe.

#ifndef PRIMCACHE_SIZING_SIZE_LEARNER_H_
#define PRIMCACHE_SIZING_SIZE_LEARNER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "plan/plan.h"
#include "process/fork.h"

namespace primcache::sizing {

using plan::Plan;
using plan::Target;

// What the plans of one form and class of size weigh, over the table's guess.
// 0 until that is known.
using SizeRatio = std::atomic<double>;

// Compiles a plan again. May throw.
using Recompile = std::function<absl::StatusOr<Plan>()>;

class SizeLearner {
 public:
  using Compile =
      std::function<absl::StatusOr<Plan>(const Signature&, const Target&)>;
  struct Weight {
    size_t bytes = 0;
    // Null if it will never be learnt.
    std::shared_ptr<const SizeRatio> ratio = nullptr;
  };

  // `on_learnt` is called, on the learner's thread, when ratios have changed.
  SizeLearner(Compile compile, std::function<void()> on_learnt);
  ~SizeLearner() { Close(); }

  // For a plan that was just compiled for a cache with this `budget`.
  Weight Weigh(const std::shared_ptr<const Plan>& plan, size_t budget);

  void AwaitIdle();
  // Waits for the thread, and starts no other.
  void Close();
  uint64_t measurements() const { return measurements_; }

 private:
  struct Tally {
    // Whether there are now plans enough to measure: for the first time, or
    // four times as many as the last time.
    bool Add(size_t more, size_t enough);
    size_t plans = 0;
    size_t bytes = 0;
    size_t due = 0;
  };
  struct Class {
    std::shared_ptr<SizeRatio> ratio = std::make_shared<SizeRatio>(0);
    bool measured = false;
    Tally tally;
    std::deque<std::weak_ptr<const Plan>> recent;
  };
  struct Form {
    // Gives each class that is not measured the ratio of the nearest that is.
    void Spread();
    Tally tally;
    std::map<int, Class> classes;
  };
  struct Job {
    std::shared_ptr<Form> form;
    int size_class;
    std::vector<Recompile> plans;
  };

  void Queue(const std::shared_ptr<Form>& form, int size_class)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Working() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return working_ && thread_.get() != nullptr;
  }

  void Work();
  // False if there was none.
  bool DoNextJob();

  const Compile compile_;
  const std::function<void()> on_learnt_;
  std::atomic<uint64_t> measurements_{0};
  std::atomic<bool> closed_{false};
  process::Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Form>> forms_
      ABSL_GUARDED_BY(mutex_);
  std::deque<Job> jobs_ ABSL_GUARDED_BY(mutex_);
  bool working_ ABSL_GUARDED_BY(mutex_) = false;
  process::Uninherited<std::jthread> thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::sizing

#endif  // PRIMCACHE_SIZING_SIZE_LEARNER_H_
