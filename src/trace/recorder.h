// How events get into the running trace. Each thread writes its own buffer,
// with no lock. Thread-safe.

#ifndef PRIMCACHE_TRACE_RECORDER_H_
#define PRIMCACHE_TRACE_RECORDER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trace/children.h"
#include "trace/recording.h"

namespace primcache::trace {

// All that a call reads while collection is off.
extern constinit std::atomic<bool> collecting;
inline bool Collecting() { return collecting.load(std::memory_order_relaxed); }

// While one lives, what its thread does is not profiled, dumped or compared.
class Unobserved {
 public:
  Unobserved();
  ~Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;

  static bool InForce();
};

struct ThreadBuffer;

// The running trace. There is one at most.
class Collector {
 public:
  Collector(const ProfilerOptions& options, Children& children);
  // Waits for the writers that are open, and takes every thread's events.
  void Close(Recording& recording);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

 private:
  friend class Writer;
  // Null if no trace is running.
  static std::shared_ptr<ThreadBuffer> Join();

  const ProfilerOptions options_;
  Children& children_;
  std::atomic<size_t> granted_{0};
  uint64_t dropped_ = 0;
  std::vector<std::shared_ptr<ThreadBuffer>> buffers_;
};

// Remembers where in a thread's buffer a label is.
struct LabelCache {
  uint64_t buffer = 0;
  uint32_t index = 0;
};

// Holds the trace open for one event, or is false if there is no place for one.
// The trace cannot stop while one is true.
class Writer {
 public:
  // With `reserved`, it finishes an event that an earlier writer made room for.
  explicit Writer(bool reserved = false);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  explicit operator bool() const { return buffer_ != nullptr; }

  // Never reused.
  uint64_t buffer_id() const;
  uint32_t Intern(Label label);
  uint32_t Intern(LabelCache& cache, absl::FunctionRef<Label()> make);
  const Label& label(uint32_t index) const;
  Children& children() const;
  void Write(const Event& event);

 private:
  ThreadBuffer* buffer_ = nullptr;
};

// Records one event, if collection is on.
void Record(Event event, absl::FunctionRef<Label()> label);

// Records its lifetime as one execution, and tells the children of it.
class ExecSpan {
 public:
  ExecSpan(LabelCache& cache, absl::FunctionRef<Label()> label, int64_t session,
           bool miss, bool submitted);
  ~ExecSpan();
  ExecSpan(const ExecSpan&) = delete;
  ExecSpan& operator=(const ExecSpan&) = delete;

 private:
  ProfiledOp op() const;

  Writer writer_;
  Event event_;
};

}  // namespace primcache::trace

#endif  // PRIMCACHE_TRACE_RECORDER_H_
