#include "primcache/prefetch.h"

#include <condition_variable>
#include <deque>
#include <new>
#include <thread>
#include <utility>

#include "device/handles.h"
#include "device/team.h"
#include "primcache/ops.h"
#include "runtime/runtime.h"
#include "signature/errors.h"

namespace primcache {
namespace {

using device::Handles;

constexpr size_t kMostDepth = 1024;

// Device memory that is reused for whatever fits in it.
class Room {
 public:
  absl::StatusOr<Tensor> For(const Device& device, const TensorDesc& desc) {
    ASSIGN_OR_RETURN(const size_t bytes, ByteSize(desc));
    if (bytes > memory_.bytes()) {
      // With some to spare, or growing batches would reallocate each time.
      const size_t more = bytes + std::min(bytes / 4, memory_.bytes());
      memory_ = {};
      ASSIGN_OR_RETURN(
          memory_,
          device.Allocate({DataType::kU8, {static_cast<int64_t>(more)}}));
    }
    return Tensor(memory_.data(), bytes, desc);
  }

 private:
  DeviceTensor memory_;
};

// The place of one batch.
struct Berth {
  std::vector<Room> rooms;
  std::vector<Tensor> tensors;
  // Streams whose work may still be reading the tensors.
  std::vector<std::shared_ptr<device::Stream>> readers;
};

// Copies and converts batches, on the loader's thread.
class Stager {
 public:
  Stager(Context& context, DeviceStream stream, PrefetchOptions options)
      : context_(context),
        stream_(std::move(stream)),
        options_(std::move(options)) {}

  absl::Status Stage(std::span<const ConstTensor> batch, Berth& berth) {
    for (const auto& reader : std::exchange(berth.readers, {})) {
      RETURN_IF_ERROR(reader->Wait());
    }
    if (batch.size() < options_.formats.size()) {
      return Invalid("it has ", batch.size(), " tensors but there are ",
                     options_.formats.size(), " formats");
    }
    const StreamScope scope(stream_);
    // A second OpenMP team would take the cores of the one that computes.
    const device::Team alone(Handles::Of(stream_).pool(), 1);
    berth.rooms.resize(batch.size());
    berth.tensors.resize(batch.size());
    uploads_.resize(batch.size());
    absl::Status status;
    for (size_t i = 0; i < batch.size() && status.ok(); ++i) {
      status = device::Guard([&] { return StageTensor(batch[i], i, berth); });
      if (!status.ok()) status = About(absl::StrCat("tensor ", i), status);
    }
    status.Update(stream_.Wait());
    return status;
  }

 private:
  absl::Status StageTensor(ConstTensor from, size_t index, Berth& berth) {
    const Device device = stream_.device();
    TensorDesc wanted = from.desc();
    // A view may have gaps or repeats, which a buffer of its own need not.
    const bool view = wanted.layout.kind() == Layout::Kind::kStrided;
    if (view) wanted.layout = {};
    if (index < options_.formats.size()) {
      wanted.type = options_.formats[index].type.value_or(wanted.type);
      wanted.layout = options_.formats[index].layout.value_or(wanted.layout);
    }
    Tensor& to = berth.tensors[index];
    ASSIGN_OR_RETURN(to, berth.rooms[index].For(device, wanted));
    if (wanted == from.desc() && !view) return stream_.CopyToDevice(from, to);
    if (Handles::Of(stream_).asynchronous()) {
      ASSIGN_OR_RETURN(const size_t span, ByteSize(from.desc()));
      const TensorDesc bytes = {DataType::kU8, {static_cast<int64_t>(span)}};
      ASSIGN_OR_RETURN(const Tensor upload, uploads_[index].For(device, bytes));
      RETURN_IF_ERROR(
          stream_.CopyToDevice({from.data(), from.bytes(), bytes}, upload));
      from = {upload.data(), span, from.desc()};
    }
    return Reorder(context_, from, to);
  }

  Context& context_;
  const DeviceStream stream_;
  const PrefetchOptions options_;
  // Tensors on the device, not yet converted.
  std::vector<Room> uploads_;
};

// Berths go round: free, being staged, ready, lent, and free again.
class Pipeline {
 public:
  Pipeline(Context& context, const DeviceStream& stream, BatchSource source,
           const PrefetchOptions& options)
      : device_(stream.device()),
        source_(std::move(source)),
        stager_(context, stream, options),
        depth_(options.depth),
        berths_(depth_ + 1),
        thread_([this, session = get_cur_session_id(),
                 shape = std::string(get_cur_input_shape()),
                 capacity = get_cur_shape_capacity()] {
          absl::Status status = device::Guard([&] {
            set_cur_session_id(session);
            set_cur_input_shape(shape);
            set_cur_shape_capacity(capacity);
            return Produce();
          });
          const process::Lock lock(mutex_);
          end_ = std::move(status);
          changed_.notify_all();
        }) {}

  ~Pipeline() {
    {
      const process::Lock lock(mutex_);
      leaving_ = true;
    }
    changed_.notify_all();
    thread_.join();
    // If that cannot be waited for, as at exit, the work may still be running.
    if (device_.Synchronize().ok()) return;
    [[maybe_unused]] const auto* const abandoned =
        new (std::nothrow) auto(std::move(berths_));
  }

  absl::StatusOr<std::optional<PrefetchLoader::Batch>> Next() {
    if (lent_ != nullptr)
      lent_->readers = device::Stream::Busy(Handles::Of(device_).get());
    lent_ = nullptr;
    process::Lock lock(mutex_);
    while (staged_ <= taken_ && !end_) changed_.wait(lock);
    if (staged_ == taken_) {
      RETURN_IF_ERROR(end_.value_or(absl::OkStatus()));
      return std::nullopt;
    }
    lent_ = &BerthOf(taken_++);
    changed_.notify_all();
    return lent_->tensors;
  }

 private:
  Berth& BerthOf(uint64_t number) { return berths_[number % berths_.size()]; }

  absl::Status Produce() {
    for (uint64_t number = 0;; ++number) {
      process::Lock lock(mutex_);
      while (!leaving_ && number >= taken_ + depth_) changed_.wait(lock);
      if (leaving_) return absl::OkStatus();
      lock.unlock();
      ASSIGN_OR_RETURN(const auto batch, source_());
      if (!batch) return absl::OkStatus();
      if (absl::Status status = stager_.Stage(*batch, BerthOf(number));
          !status.ok())
        return About(absl::StrCat("prefetching batch ", number), status);
      lock.lock();
      ++staged_;
      changed_.notify_all();
    }
  }

  const Device device_;
  const BatchSource source_;
  Stager stager_;
  const size_t depth_;
  std::vector<Berth> berths_;
  // Only the consumer uses this.
  Berth* lent_ = nullptr;

  process::PlainMutex mutex_;
  std::condition_variable_any changed_;
  uint64_t staged_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> end_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace

struct PrefetchLoader::State {
  absl::Status status;
  process::Uninherited<Pipeline> pipeline;
};

PrefetchLoader::PrefetchLoader(Context& context, BatchSource source,
                               PrefetchOptions options)
    : state_(std::make_unique<State>()) {
  state_->status = device::Guard([&] {
    RETURN_IF_ERROR(context.status());
    if (!source) return Invalid("the source is empty");
    if (options.depth < 1 || options.depth > kMostDepth) {
      return Invalid("the depth is ", options.depth, " but must be from 1 to ",
                     kMostDepth);
    }
    const DeviceStream side = Handles::Wrap(
        device::Stream::Make(runtime::Runtime::Of(context).engine()));
    state_->pipeline.Reset(
        std::make_unique<Pipeline>(context, side, std::move(source), options));
    return absl::OkStatus();
  });
}

PrefetchLoader::~PrefetchLoader() = default;

absl::StatusOr<std::optional<PrefetchLoader::Batch>> PrefetchLoader::Next() {
  if (!state_->status.ok()) return About("prefetching", state_->status);
  if (Pipeline* pipeline = state_->pipeline.get())
    return device::Guard([&] { return pipeline->Next(); });
  return absl::FailedPreconditionError(
      "prefetching: the loader's thread did not survive fork(); make a new "
      "loader in the child");
}

}  // namespace primcache
