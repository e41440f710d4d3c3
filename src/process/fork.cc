#include "process/fork.h"

#include <pthread.h>

#include <chrono>
#include <new>
#include <thread>

namespace primcache::process {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kPatience = std::chrono::seconds(3);

void Nap() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

// A thread's place in one gate.
struct Visitor {
  int depth = 0;
  bool forking = false;
};

// Counts the threads inside a kind of section, and can keep new ones out.
class Gate {
 public:
  void Enter(Visitor& self, bool may_wait = true) {
    if (self.depth++ > 0) return;
    // A thread raises `inside_` and then reads `closers_`; Close() does the
    // reverse. So one of the two always sees the other.
    for (++inside_; closers_ > 0 && may_wait && !self.forking; ++inside_) {
      --inside_;
      while (closers_ > 0) Nap();
    }
  }
  void Leave(Visitor& self) {
    if (--self.depth == 0) --inside_;
  }

  // Returns whether every other thread had left by the deadline.
  bool Close(Visitor& self, Clock::time_point deadline) {
    self.forking = true;
    ++closers_;
    for (; inside_ > Own(self); Nap()) {
      if (Clock::now() > deadline) return false;
    }
    return true;
  }
  void Open(Visitor& self) {
    self.forking = false;
    --closers_;
  }
  void OpenInChild(Visitor& self) {
    self.forking = false;
    closers_ = 0;
    inside_ = Own(self);
  }

 private:
  static int Own(const Visitor& self) { return self.depth > 0 ? 1 : 0; }

  std::atomic<int> inside_{0};
  std::atomic<int> closers_{0};
};

constinit Gate brief_gate;
constinit Gate long_gate;
constinit thread_local Visitor brief_visitor;
constinit thread_local Visitor long_visitor;
constinit thread_local const LongSection* outermost = nullptr;
constinit thread_local bool drained = true;

constinit std::atomic<uint32_t> generation{0};
constinit std::atomic<bool> interrupted{false};
constinit std::atomic<void (*)()> before_fork{nullptr};

void Prepare() {
  if (const auto hook = before_fork.load()) hook();
  drained = long_gate.Close(long_visitor, Clock::now() + kPatience);
  brief_gate.Close(brief_visitor, Clock::time_point::max());
}

void ResumeParent() {
  brief_gate.Open(brief_visitor);
  long_gate.Open(long_visitor);
}

void ResumeChild() {
  ++generation;
  if (!drained) interrupted = true;
  brief_gate.OpenInChild(brief_visitor);
  long_gate.OpenInChild(long_visitor);
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(Prepare, ResumeParent, ResumeChild);

}  // namespace

uint32_t Generation() { return generation.load(std::memory_order_relaxed); }

void SetBeforeFork(void (*hook)()) { before_fork = hook; }

void BriefSection::Enter() { brief_gate.Enter(brief_visitor); }
void BriefSection::Leave() { brief_gate.Leave(brief_visitor); }

// Inside a brief section it must not wait, since fork() waits for that.
LongSection::LongSection() {
  long_gate.Enter(long_visitor, /*may_wait=*/brief_visitor.depth == 0);
  if (outermost == nullptr) outermost = this;
}

LongSection::~LongSection() {
  long_gate.Leave(long_visitor);
  if (outermost == this) outermost = nullptr;
  for (const std::function<void()>& task : afterwards_) task();
}

void LongSection::Afterwards(std::function<void()> task) noexcept try {
  if (outermost == nullptr) return task();
  outermost->afterwards_.push_back(std::move(task));
} catch (const std::bad_alloc&) {
  task();
}

void LongSection::AwaitOthers() {
  long_gate.Close(long_visitor, Clock::now() + kPatience);
  long_gate.Open(long_visitor);
}

bool LongSection::Interrupted() { return interrupted; }

absl::Status LongSection::status() {
  if (!interrupted) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked while another thread was in a long compile, so "
      "it can run only the ops that the forking thread had cached");
}

}  // namespace primcache::process
