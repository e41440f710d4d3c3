#include "runtime/worker.h"

#include <atomic>
#include <utility>

namespace primcache::runtime {
namespace {

std::atomic<uint64_t> last_id{0};

}  // namespace

Worker::Worker(store::Store& store,
               std::shared_ptr<const device::Engine> engine, uint64_t thread)
    : store_(store),
      id_(++last_id),
      thread_(thread),
      table_(std::make_shared<store::FrontTable>()),
      stream_(std::move(engine)) {
  store_.AddTable(*table_);
}

Worker::~Worker() {
  store_.RemoveTable(*table_, thread_);
  store_.ReleaseScratchpad(scratchpad_.bytes());
}

void Worker::GrowScratchpad(size_t bytes) {
  store_.ReleaseScratchpad(std::exchange(scratchpad_, {}).bytes());
  scratchpad_ = device::Scratchpad(*stream_.engine(), bytes);
  store_.ChargeScratchpad(bytes);
}

}  // namespace primcache::runtime
