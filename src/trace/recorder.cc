#include "trace/recorder.h"
#include "process/fork.h"

#include <unistd.h>

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

namespace primcache::trace {

// Shared by its thread and the trace, so it outlives either.
struct alignas(64) ThreadBuffer {
  // A writer raises `open` and then reads `closed`; Close() sets `closed` and
  // then reads `open`. So one of the two always sees the other.
  std::atomic<int> open{0};
  std::atomic<bool> closed{false};
  uint64_t id = 0;
  uint32_t generation = process::Generation();
  // The rest is for an open writer, and for Close() once there is none.
  Collector* collector = nullptr;
  size_t reserved = 0;
  size_t allowed = 0;
  uint64_t dropped = 0;
  ThreadEvents content;
};

namespace {

// Threads take room from the trace's total in lots of this size.
constexpr size_t kLot = 64;

process::Mutex current_mutex;
Collector* current ABSL_GUARDED_BY(current_mutex) = nullptr;
uint64_t last_buffer_id ABSL_GUARDED_BY(current_mutex) = 0;

struct ThisThread {
  ThreadBuffer* buffer = nullptr;
  int unobserved = 0;
  bool exited = false;
};
constinit thread_local ThisThread self;

struct BufferOwner {
  ~BufferOwner() {
    self.buffer = nullptr;
    self.exited = true;
  }
  std::shared_ptr<ThreadBuffer> buffer;
};

bool TryOpen(ThreadBuffer* buffer) {
  if (buffer == nullptr) return false;
  ++buffer->open;
  if (!buffer->closed) return true;
  --buffer->open;
  return false;
}

}  // namespace

constinit std::atomic<bool> collecting{false};

Unobserved::Unobserved() { ++self.unobserved; }
Unobserved::~Unobserved() { --self.unobserved; }
bool Unobserved::InForce() { return self.unobserved > 0; }

Collector::Collector(const ProfilerOptions& options, Children& children)
    : options_(options), children_(children) {
  const process::Lock lock(current_mutex);
  current = this;
}

std::shared_ptr<ThreadBuffer> Collector::Join() {
  const process::Lock lock(current_mutex);
  if (current == nullptr) return nullptr;
  // Or a thread for each request would add buffers without end.
  if (current->granted_ >= current->options_.events_in_all || self.exited) {
    ++current->dropped_;
    return nullptr;
  }
  auto buffer = std::make_shared<ThreadBuffer>();
  buffer->id = ++last_buffer_id;
  buffer->collector = current;
  buffer->content.thread = gettid();
  current->buffers_.push_back(buffer);
  return buffer;
}

void Collector::Close(Recording& recording) {
  {
    const process::Lock lock(current_mutex);
    current = nullptr;
  }
  for (const auto& buffer : buffers_) buffer->closed = true;
  // A writer that was open at a fork never ends in the child.
  std::erase_if(buffers_, [](const auto& buffer) {
    return buffer->generation != process::Generation() && buffer->open > 0;
  });
  for (const auto& buffer : buffers_) {
    while (buffer->open > 0)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  recording.dropped = dropped_;
  for (const auto& buffer : buffers_) {
    recording.dropped += buffer->dropped;
    recording.threads.push_back(std::move(buffer->content));
  }
}

Writer::Writer(bool reserved) {
  if (self.unobserved > 0 || (!reserved && !Collecting())) return;
  if (!TryOpen(self.buffer)) {
    // A buffer that an outer writer on this thread has open must stay.
    if (reserved || (self.buffer != nullptr && self.buffer->open > 0)) return;
    std::shared_ptr<ThreadBuffer> joined = Collector::Join();
    if (joined == nullptr) return;
    thread_local BufferOwner owner;
    owner.buffer = std::move(joined);
    self.buffer = owner.buffer.get();
    if (!TryOpen(self.buffer)) return;
  }
  ThreadBuffer& buffer = *self.buffer;
  if (!reserved && buffer.reserved == buffer.allowed) {
    const ProfilerOptions& options = buffer.collector->options_;
    const size_t lot =
        std::min(kLot, options.events_per_thread - buffer.allowed);
    std::atomic<size_t>& granted = buffer.collector->granted_;
    const size_t before = lot > 0 && granted < options.events_in_all
                              ? granted.fetch_add(lot)
                              : options.events_in_all;
    if (before >= options.events_in_all) {
      ++buffer.dropped;
      --buffer.open;
      return;
    }
    buffer.allowed += std::min(lot, options.events_in_all - before);
  }
  if (!reserved) ++buffer.reserved;
  buffer_ = &buffer;
}

Writer::~Writer() {
  // Only this thread writes it.
  if (buffer_ != nullptr)
    buffer_->open.store(buffer_->open.load(std::memory_order_relaxed) - 1,
                        std::memory_order_release);
}

uint64_t Writer::buffer_id() const { return buffer_->id; }

uint32_t Writer::Intern(Label label) {
  buffer_->content.labels.push_back(std::move(label));
  return static_cast<uint32_t>(buffer_->content.labels.size() - 1);
}

uint32_t Writer::Intern(LabelCache& cache, absl::FunctionRef<Label()> make) {
  if (cache.buffer != buffer_->id) cache = {buffer_->id, Intern(make())};
  return cache.index;
}

const Label& Writer::label(uint32_t index) const {
  return buffer_->content.labels[index];
}

Children& Writer::children() const { return buffer_->collector->children_; }

void Writer::Write(const Event& event) {
  try {
    buffer_->content.events.push_back(event);
  } catch (const std::bad_alloc&) {
    ++buffer_->dropped;
  }
}

void Record(Event event, absl::FunctionRef<Label()> label) {
  if (Writer writer; writer) {
    event.label = writer.Intern(label());
    writer.Write(event);
  }
}

ExecSpan::ExecSpan(LabelCache& cache, absl::FunctionRef<Label()> label,
                   int64_t session, bool miss, bool submitted)
    : event_{.miss = miss, .submitted = submitted, .session = session} {
  if (!writer_) return;
  event_.label = writer_.Intern(cache, label);
  if (writer_.children().observe_ops()) writer_.children().OnOpBegin(op());
  event_.start = Now();
}

ExecSpan::~ExecSpan() {
  if (!writer_) return;
  event_.duration = Now() - event_.start;
  writer_.Write(event_);
  if (writer_.children().observe_ops()) writer_.children().OnOpEnd(op());
}

ProfiledOp ExecSpan::op() const {
  const Label& label = writer_.label(event_.label);
  return {label.name, label.signature, label.implementation};
}

}  // namespace primcache::trace
