#include "store/history.h"

#include <algorithm>
#include <new>

namespace primcache::store {

std::array<size_t, 3> History::BitsOf(uint64_t hash, Past how) {
  hash = (hash + static_cast<uint64_t>(how)) * 0x9e3779b97f4a7c15;
  return {(hash >> 7) % kBits, (hash >> 26) % kBits, (hash >> 45) % kBits};
}

void History::NoteDeparture(uint64_t hash, Past how) {
  if (departed_ == nullptr)
    departed_.reset(new (std::nothrow) std::bitset<kBits>());
  if (departed_ == nullptr) return;
  if (PastOf(hash) != how && ++departures_ % kMostDepartures == 0)
    departed_->reset();
  for (size_t bit : BitsOf(hash, how)) (*departed_)[bit] = true;
}

Past History::PastOf(uint64_t hash) const {
  if (departed_ == nullptr) return Past::kNone;
  for (Past how : {Past::kEvicted, Past::kDropped}) {
    if (std::ranges::all_of(BitsOf(hash, how),
                            [&](size_t bit) { return (*departed_)[bit]; }))
      return how;
  }
  return Past::kNone;
}

void History::NoteMiss(std::span<const uint64_t> key, Miss miss) {
  Miss& oldest = misses_[missed_ % misses_.size()];
  try {
    oldest.key.assign(key.begin(), key.end());
  } catch (const std::bad_alloc&) {
    return;
  }
  miss.key = std::move(oldest.key);
  miss.when = std::chrono::steady_clock::now();
  oldest = std::move(miss);
  ++missed_;
}

std::vector<Miss> History::RecentMisses() const {
  std::vector<Miss> recent;
  for (size_t back = 1; back <= std::min(missed_, misses_.size()); ++back)
    recent.push_back(misses_[(missed_ - back) % misses_.size()]);
  return recent;
}

}  // namespace primcache::store
