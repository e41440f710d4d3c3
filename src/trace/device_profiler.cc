#include "trace/device_profiler.h"

#include <atomic>
#include <vector>

#include "absl/strings/str_cat.h"
#include "process/fork.h"
#include "trace/recorder.h"

namespace primcache::trace {
namespace {

class DeviceSession;

// The ID of the session while it collects, and 0 otherwise.
std::atomic<uint64_t> collecting_for{0};
process::Mutex mutex;
DeviceSession* current_session ABSL_GUARDED_BY(mutex) = nullptr;
uint64_t last_id ABSL_GUARDED_BY(mutex) = 0;
std::atomic<void (*)()> device_wait{nullptr};

class DeviceSession : public ChildProfilerSession {
 public:
  explicit DeviceSession(size_t most) : most_(most) {
    const process::Lock lock(mutex);
    id_ = ++last_id;
    current_session = this;
  }
  ~DeviceSession() override { Detach(); }

  void toggleCollectionDynamic(bool enable) override {
    collecting_for = enable ? id_ : 0;
  }

  void synchronize() override {
    if (const auto wait = device_wait.load()) wait();
  }

  std::vector<TraceEvent> stop() override {
    Detach();
    std::vector<TraceEvent> events;
    events.reserve(copies_.size() + 1);
    for (const CopySpan::Copy& copy : copies_) {
      events.push_back(
          {copy.name,
           "copy",
           std::chrono::steady_clock::time_point(
               std::chrono::nanoseconds(copy.start)),
           std::chrono::nanoseconds(copy.end - copy.start),
           absl::StrCat(copy.on_cpu ? "cpu" : "xpu", " stream ", copy.stream),
           {{"bytes", static_cast<int64_t>(copy.bytes)},
            {"time", copy.submitted ? "submit" : "run"}}});
    }
    if (dropped_ > 0) {
      events.push_back({"copies dropped",
                        "copy",
                        std::chrono::steady_clock::now(),
                        {},
                        "device profiler",
                        {{"count", dropped_}}});
    }
    return events;
  }

  // Under the mutex.
  void Add(uint64_t trace, const CopySpan::Copy& copy) {
    if (trace != id_) return;
    if (copies_.size() < most_) {
      copies_.push_back(copy);
    } else {
      ++dropped_;
    }
  }

 private:
  static void Detach() {
    const process::Lock lock(mutex);
    current_session = nullptr;
  }

  const size_t most_;
  uint64_t id_;
  std::vector<CopySpan::Copy> copies_;
  int64_t dropped_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProfilerSession>> MakeDeviceProfiler(
    const ProfilerOptions& options) {
  return std::make_unique<DeviceSession>(
      std::min(options.events_per_thread, options.events_in_all));
}

void SetDeviceWait(void (*wait)()) { device_wait = wait; }

CopySpan::CopySpan(const Copy& copy)
    : copy_(copy), trace_(collecting_for.load(std::memory_order_relaxed)) {
  if (trace_ != 0 && !Unobserved::InForce()) copy_.start = Now();
}

CopySpan::~CopySpan() {
  if (copy_.start == 0) return;
  copy_.end = Now();
  const process::Lock lock(mutex);
  if (current_session != nullptr) current_session->Add(trace_, copy_);
}

}  // namespace primcache::trace
