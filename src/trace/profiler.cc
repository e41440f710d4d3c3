#include "primcache/profiler.h"

#include <atomic>
#include <memory>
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

struct Running {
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

  std::optional<trace::Children> children;
  std::optional<trace::Collector> collector;
  int64_t epoch_offset = 0;
  int64_t started = 0;
};

}  // namespace

struct Profiler::State {
  // Runs `change` under the mutex, if a trace is `running` or not as it needs.
  absl::Status Change(bool running, absl::FunctionRef<void(Running&)> change) {
    const process::LongSection section;
    // It would wait for the very call that it is inside.
    if (trace::Unobserved::InForce())
      return Refusal("a child profiler or a sink cannot control it");
    if (process::LongSection::Interrupted())
      return process::LongSection::status();
    const process::Lock lock(mutex);
    if (current.collector.has_value() == running)
      return change(current), absl::OkStatus();
    return Refusal(running ? "no trace is running; call Start() first"
                           : "a trace is already running");
  }

  process::PlainMutex mutex;
  Running current ABSL_GUARDED_BY(mutex);
};

Profiler::Profiler() : state_(new State()) { exists = true; }

Profiler& Profiler::Instance() {
  static auto* const profiler = new Profiler();
  return *profiler;
}

bool Profiler::Exists() { return exists; }

absl::Status Profiler::Start(const ProfilerOptions& options) {
  return state_->Change(false, [&](Running& next) {
    next.started = std::chrono::nanoseconds(
                       std::chrono::system_clock::now().time_since_epoch())
                       .count();
    next.epoch_offset = next.started - trace::Now();
    next.collector.emplace(options, next.children.emplace(options));
    next.Toggle(options.collecting);
  });
}

absl::Status Profiler::toggleCollectionDynamic(bool enable) {
  return state_->Change(true, [&](Running& now) { now.Toggle(enable); });
}

absl::StatusOr<Trace> Profiler::Stop() {
  auto recording = std::make_shared<trace::Recording>();
  absl::Status status = state_->Change(true, [&](Running& last) {
    recording->started = last.started;
    recording->epoch_offset = last.epoch_offset;
    last.Toggle(false);
    last.collector->Close(*recording);
    last.collector.reset();
    last.children->Stop(*recording);
    const trace::Unobserved in_destructors;
    last.children.reset();
  });
  if (!status.ok()) return status;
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
