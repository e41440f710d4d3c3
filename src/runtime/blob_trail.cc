#include "runtime/blob_trail.h"

#include <algorithm>
#include <utility>

namespace primcache::runtime {

void BlobTrail::NoteMade(Made made) {
  std::erase_if(made_, [](const Made& old) { return old.object.expired(); });
  if (made_.size() == kLength) made_.erase(made_.begin());
  made_.push_back(std::move(made));
}

void BlobTrail::ForgetBuffer(const std::shared_ptr<void>& buffer) {
  std::erase_if(made_,
                [&](const Made& made) { return made.object.lock() == buffer; });
}

size_t BlobTrail::TakeMade() {
  size_t bytes = 0;
  for (const Made& made : std::exchange(made_, {})) {
    if (const std::shared_ptr<void> alive = made.object.lock())
      bytes += made.bytes + (made.node ? made.node->TakePinnedBytes() : 0);
  }
  return bytes;
}

BlobTrail::Used BlobTrail::TakeUsedSince(uint64_t name) {
  Used used;
  for (size_t back = 1; back <= kLength; ++back) {
    Step& step = steps_[(count_ - back) % kLength];
    if (step.use == Use::kMiss && step.id == name) {
      step = {};
      return used;
    }
    if (step.use >= Use::kObject &&
        std::ranges::count(used.nodes, step.id) == 0)
      used.nodes.push_back(step.id);
    used.primitive |= step.use == Use::kPrimitive;
  }
  return {};
}

}  // namespace primcache::runtime
