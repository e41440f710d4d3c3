#include "runtime/worker.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "device/handles.h"
#include "runtime/this_thread.h"

namespace primcache::runtime {
namespace {

std::atomic<uint64_t> last_worker_id{0};

}  // namespace

Worker::Worker(store::Store& store, store::Store& weights,
               std::shared_ptr<const device::Engine> engine, uint64_t thread)
    : table_(std::make_shared<store::FrontTable>([this] {
        for (Lane& lane : lanes_) Free(lane);
      })),
      store_(store),
      weights_(weights),
      id_(++last_worker_id),
      thread_(thread),
      weights_table_(std::make_shared<store::FrontTable>()),
      own_stream_(device::Stream::Make(std::move(engine))) {
  SwitchStream();
  store_.AddTable(*table_);
  absl::Cleanup undo = [&] { store_.RemoveTable(*table_, thread_); };
  weights_.AddTable(*weights_table_);
  std::move(undo).Cancel();
}

Worker::~Worker() {
  weights_.RemoveTable(*weights_table_, thread_);
  store_.RemoveTable(*table_, thread_);
  for (Lane& lane : lanes_) Free(lane);
}

bool Worker::Stranded() {
  if (generation_ == process::Generation()) return false;
  const std::unique_lock hold(*table_, std::try_to_lock);
  return !hold.owns_lock();
}

void Worker::SwitchStream() {
  scoped_id_ = this_thread.stream_id;
  stream_ = scoped_id_ != 0 ? &device::Handles::Of(*this_thread.stream)
                            : own_stream_.get();
  asynchronous_ = stream_->asynchronous();
  engine_id_ = stream_->engine()->id();
  stream_handle_ = stream_->native().get();
  const uint64_t exclusive = asynchronous_ ? stream_->id() : 0;
  auto* lane = std::ranges::find_if(lanes_, [&](const Lane& known) {
    return known.stream == exclusive && known.engine == stream_->engine();
  });
  if (lane == lanes_.end()) {
    Free(*--lane);
    lane->stream = exclusive;
    lane->engine = stream_->engine();
  }
  std::rotate(lanes_.begin(), lane, lane + 1);
}

void Worker::GrowScratchpad(size_t bytes) {
  Lane& lane = lanes_[0];
  // With room to spare, or slowly growing shapes would reallocate on each call.
  bytes += std::min(bytes / 8, lane.scratchpad.bytes());
  Free(lane);
  device::Scratchpad grown(*lane.engine, bytes);
  lane.charge = store_.ChargeScratchpad(bytes);
  lane.scratchpad = std::move(grown);
  // The table is held, so this is acted on when the call ends.
  if (!lane.charge->kept()) table_->PostTrim();
}

void Worker::Free(Lane& lane) {
  lane.scratchpad = {};
  if (const auto charge = std::exchange(lane.charge, nullptr))
    charge->Release();
}

}  // namespace primcache::runtime
