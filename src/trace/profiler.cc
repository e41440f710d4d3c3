#include "primcache/profiler.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "process/fork.h"
#include "trace/recorder.h"

namespace primcache {
namespace {

std::atomic<bool> exists{false};

absl::Status Refusal(std::string_view cause) {
  return absl::FailedPreconditionError(absl::StrCat("profiler: ", cause));
}

}  // namespace

struct Profiler::State {
  // Locks, and checks that a trace is `running` or not.
  absl::Status Enter(std::unique_lock<std::mutex>& lock, bool running) {
    // It would wait for the very call that it is inside.
    if (trace::Unobserved::InForce())
      return Refusal("a child profiler or a sink cannot control it");
    if (process::LongSection::Interrupted())
      return process::LongSection::status();
    lock = std::unique_lock(mutex);
    if (collector.has_value() == running) return absl::OkStatus();
    return Refusal(running ? "no trace is running; call Start() first"
                           : "a trace is already running");
  }

  void Toggle(bool enable) {
    if (trace::collecting == enable) return;
    if (enable) {
      children->Synchronize();
      children->Toggle(true);
      trace::collecting = true;
    } else {
      trace::collecting = false;
      children->Toggle(false);
      children->Synchronize();
    }
  }

  std::mutex mutex;
  std::optional<trace::Children> children;
  std::optional<trace::Collector> collector;
  int64_t epoch_offset = 0;
  int64_t started = 0;
};

Profiler::Profiler() : state_(new State()) { exists = true; }

Profiler& Profiler::Instance() {
  static auto* const profiler = new Profiler();
  return *profiler;
}

bool Profiler::Exists() { return exists; }

absl::Status Profiler::Start(const ProfilerOptions& options) {
  const process::LongSection section;
  std::unique_lock<std::mutex> lock;
  if (absl::Status status = state_->Enter(lock, false); !status.ok())
    return status;
  state_->started = std::chrono::nanoseconds(
                        std::chrono::system_clock::now().time_since_epoch())
                        .count();
  state_->epoch_offset = state_->started - trace::Now();
  state_->collector.emplace(options, state_->children.emplace(options));
  state_->Toggle(options.collecting);
  return absl::OkStatus();
}

absl::Status Profiler::toggleCollectionDynamic(bool enable) {
  const process::LongSection section;
  std::unique_lock<std::mutex> lock;
  const absl::Status status = state_->Enter(lock, true);
  if (status.ok()) state_->Toggle(enable);
  return status;
}

absl::StatusOr<Trace> Profiler::Stop() {
  const process::LongSection section;
  std::unique_lock<std::mutex> lock;
  if (absl::Status status = state_->Enter(lock, true); !status.ok())
    return status;
  auto recording = std::make_shared<trace::Recording>();
  recording->started = state_->started;
  recording->epoch_offset = state_->epoch_offset;
  state_->Toggle(false);
  state_->collector->Close(*recording);
  state_->collector.reset();
  state_->children->Stop(*recording);
  const trace::Unobserved in_destructors;
  state_->children.reset();
  return Trace(std::move(recording));
}

// A range can last for minutes, so it does not hold the trace open.
ProfiledRange::ProfiledRange(std::string_view name) {
  if (!trace::Collecting()) return;
  if (trace::Writer writer; writer) {
    label_ = writer.Intern({std::string(name)});
    trace_ = writer.buffer_id();
    start_ = trace::Now();
  }
}

ProfiledRange::~ProfiledRange() {
  if (trace_ == 0) return;
  if (trace::Writer writer(/*reserved=*/true);
      writer && writer.buffer_id() == trace_) {
    writer.Write({.category = trace::Category::kRange,
                  .label = label_,
                  .start = start_,
                  .duration = trace::Now() - start_});
  }
}

}  // namespace primcache
