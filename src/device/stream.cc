#include "device/stream.h"

#include <atomic>
#include <new>
#include <stdexcept>

#include "oneapi/dnnl/dnnl_threadpool_iface.hpp"
#include "signature/errors.h"

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
#include "oneapi/dnnl/dnnl_threadpool.hpp"
#endif

namespace primcache::device {
namespace {

std::atomic<uint64_t> last_stream_id{0};

// oneDNN's C calls let SYCL's exceptions through.
class RuntimeQueue : public Stream::Queue {
 public:
  dnnl_status_t Submit(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                       Stream::Arguments arguments) override try {
    return dnnl_primitive_execute(primitive, stream,
                                  static_cast<int>(arguments.size()),
                                  arguments.data());
  } catch (const std::exception&) {
    return dnnl_runtime_error;
  }
  dnnl_status_t Wait(dnnl_stream_t stream) override try {
    return dnnl_stream_wait(stream);
  } catch (const std::exception&) {
    return dnnl_runtime_error;
  }
};

// Every asynchronous stream.
struct BusyStreams {
  static BusyStreams& Get() {
    static auto* const registry = new BusyStreams();
    return *registry;
  }

  process::Mutex mutex;
  std::vector<std::weak_ptr<Stream>> streams ABSL_GUARDED_BY(mutex);
};

std::shared_ptr<Stream> Register(std::shared_ptr<const Engine> engine,
                                 dnnl::stream native,
                                 std::unique_ptr<Stream::Queue> queue,
                                 bool adopted) {
  if (queue == nullptr && engine->asynchronous())
    queue = std::make_unique<RuntimeQueue>();
  auto stream = std::make_shared<Stream>(std::move(engine), std::move(native),
                                         std::move(queue), adopted);
  if (!stream->asynchronous()) return stream;
  BusyStreams& registry = BusyStreams::Get();
  const process::Lock lock(registry.mutex);
  std::erase_if(registry.streams,
                [](const auto& old) { return old.expired(); });
  registry.streams.push_back(stream);
  return stream;
}

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
dnnl::stream NewNative(const Engine& engine) {
  if (engine.pool() == nullptr) return dnnl::stream(engine.native());
  return dnnl::threadpool_interop::make_stream(engine.native(), engine.pool());
}
ThreadPool* PoolOf(const Engine& engine, const dnnl::stream& stream) {
  if (engine.kind() != DeviceKind::kCpu) return nullptr;
  return dnnl::threadpool_interop::get_threadpool(stream);
}
#else
dnnl::stream NewNative(const Engine& engine) {
  return dnnl::stream(engine.native());
}
ThreadPool* PoolOf(const Engine&, const dnnl::stream&) { return nullptr; }
#endif

}  // namespace

std::shared_ptr<Stream> Stream::Make(std::shared_ptr<const Engine> engine,
                                     std::unique_ptr<Queue> queue) {
  if (const absl::Status status = engine->CheckUsable(); !status.ok())
    throw std::runtime_error(std::string(status.message()));
  dnnl::stream native = NewNative(*engine);
  return Register(std::move(engine), std::move(native), std::move(queue),
                  /*adopted=*/false);
}

std::shared_ptr<Stream> Stream::Adopt(dnnl::stream stream) {
  std::shared_ptr<const Engine> engine = Engine::Adopt(stream.get_engine());
  return Register(std::move(engine), std::move(stream), nullptr,
                  /*adopted=*/true);
}

Stream& Stream::Alone() {
  if (alone_ == nullptr)
    alone_ = std::make_unique<Stream>(engine_, dnnl::stream(engine_->native()),
                                      nullptr,
                                      /*adopted=*/false);
  return *alone_;
}

std::vector<std::shared_ptr<Stream>> Stream::Busy(const Engine* engine) {
  BusyStreams& registry = BusyStreams::Get();
  std::vector<std::shared_ptr<Stream>> streams;
  {
    const process::Lock lock(registry.mutex);
    streams.reserve(registry.streams.size());
    for (const auto& known : registry.streams) streams.push_back(known.lock());
  }
  // Outside the lock, since this may drop the last reference to one.
  std::erase_if(streams, [&](const std::shared_ptr<Stream>& stream) {
    return stream == nullptr || !stream->busy() ||
           (engine != nullptr && stream->engine_.get() != engine);
  });
  return streams;
}

Stream::Stream(std::shared_ptr<const Engine> engine, dnnl::stream stream,
               std::unique_ptr<Queue> queue, bool adopted)
    : id_(++last_stream_id),
      engine_(std::move(engine)),
      stream_(std::move(stream)),
      handle_(stream_.get()),
      pool_(PoolOf(*engine_, stream_)),
      queue_(std::move(queue)),
      adopted_(adopted) {}

Stream::~Stream() {
  if (in_flight_.empty() ||
      (engine_->CheckUsable().ok() && queue_->Wait(handle_) == dnnl_success))
    return;
  // The work may still be running.
  [[maybe_unused]] const auto* const abandoned =
      new (std::nothrow) auto(std::move(in_flight_));
}

bool Stream::busy() const {
  const process::Lock lock(mutex_);
  return adopted_ || !in_flight_.empty();
}

absl::Status Stream::Submit(const_dnnl_primitive_t primitive,
                            Arguments arguments,
                            std::shared_ptr<const void> needs) {
  if (!asynchronous()) return Run(primitive, arguments);
  RETURN_IF_ERROR(engine_->CheckUsable());
  process::Lock lock(mutex_);
  if (in_flight_.size() >= kMostInFlight) {
    lock.unlock();
    RETURN_IF_ERROR(Wait());
    lock.lock();
  }
  // First, since this can fail and submitted work cannot be taken back.
  in_flight_.push_back(std::move(needs));
  lock.unlock();
  const dnnl_status_t status = queue_->Submit(primitive, handle_, arguments);
  lock.lock();
  ++submitted_;
  if (status == dnnl_success) return absl::OkStatus();
  return ToStatus(status, "the primitive was not submitted");
}

absl::Status Stream::Wait() {
  if (!asynchronous()) return absl::OkStatus();
  RETURN_IF_ERROR(engine_->CheckUsable());
  process::Lock lock(mutex_);
  const uint64_t awaited = submitted_;
  lock.unlock();
  const dnnl_status_t status = queue_->Wait(handle_);
  if (status != dnnl_success)
    return ToStatus(status, "work on a stream failed");
  for (lock.lock(); released_ < awaited; lock.lock()) {
    std::shared_ptr<const void> needs = std::move(in_flight_.front());
    in_flight_.pop_front();
    ++released_;
    // What goes may be the caller's, so it is destroyed outside the lock.
    lock.unlock();
    needs.reset();
  }
  return absl::OkStatus();
}

}  // namespace primcache::device
