#include "runtime/worker.h"
#include "absl/cleanup/cleanup.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace primcache::runtime {
namespace {

std::atomic<uint64_t> last_id{0};

}  // namespace

Worker::Worker(store::Store& store, store::Store& weights,
               std::shared_ptr<const device::Engine> engine, uint64_t thread)
    : store_(store),
      weights_(weights),
      id_(++last_id),
      thread_(thread),
      table_(std::make_shared<store::FrontTable>([this] { FreeScratchpad(); })),
      weights_table_(std::make_shared<store::FrontTable>()),
      stream_(std::move(engine)) {
  store_.AddTable(*table_);
  absl::Cleanup undo = [&] { store_.RemoveTable(*table_, thread_); };
  weights_.AddTable(*weights_table_);
  std::move(undo).Cancel();
}

Worker::~Worker() {
  weights_.RemoveTable(*weights_table_, thread_);
  store_.RemoveTable(*table_, thread_);
  FreeScratchpad();
}

void Worker::GrowScratchpad(size_t bytes) {
  // With room to spare, or slowly growing shapes would reallocate on each call.
  bytes += std::min(bytes / 8, scratchpad_.bytes());
  FreeScratchpad();
  scratchpad_ = device::Scratchpad(*stream_.engine(), bytes);
  scratchpad_charged_ = store_.ChargeScratchpad(bytes);
  // The table is held, so this is acted on when the call ends.
  if (!scratchpad_charged_) table_->PostTrim();
}

void Worker::FreeScratchpad() {
  store_.ReleaseScratchpad(std::exchange(scratchpad_, {}).bytes(),
                           std::exchange(scratchpad_charged_, false));
}

}  // namespace primcache::runtime
