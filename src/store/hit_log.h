// Tells the eviction policy of one thread's hits, with no shared write.
//
// A slot takes a cell on its first hit since the log was last read, and stamps
// that cell on each hit. A miss, on any thread, reads every log. So a log needs
// no more cells than its thread has slots, however long the run of hits.

#ifndef PRIMCACHE_STORE_HIT_LOG_H_
#define PRIMCACHE_STORE_HIT_LOG_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace primcache::store {

class HitLog {
 public:
  // A slot's place in the log.
  struct Mark {
    uint64_t id = 0;
    uint64_t position = 0;
  };
  // When, by the thread's own count, and which ID.
  using Hit = std::pair<uint64_t, uint64_t>;

  // For the owner.
  void Record(Mark& mark) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    if (mark.position >= read_.load(kRelaxed)) [[likely]] {
      cells_[mark.position & mask_].when.store(++clock_, kRelaxed);
      return;
    }
    mark.position = written_.load(kRelaxed);
    cells_[mark.position & mask_].id.store(mark.id, kRelaxed);
    cells_[mark.position & mask_].when.store(++clock_, kRelaxed);
    written_.store(mark.position + 1, std::memory_order_release);
  }

  // Under the store's mutex. Replaces `hits` with the IDs hit since the last
  // read, in the order of their last hits.
  void Read(std::vector<Hit>& hits) {
    hits.clear();
    const uint64_t end = written_.load(std::memory_order_acquire);
    if (read_ == end) return;
    for (uint64_t position = read_; position < end; ++position) {
      const Cell& cell = cells_[position & mask_];
      hits.emplace_back(cell.when.load(std::memory_order_relaxed),
                        cell.id.load(std::memory_order_relaxed));
    }
    read_ = end;
    std::ranges::sort(hits);
  }

  // For the owner, under the store's mutex, straight after Read().
  void Reserve(size_t slots) {
    const size_t needed = std::bit_ceil(slots + 1);
    if (cells_.size() >= needed && cells_.size() <= 4 * needed) return;
    cells_ = std::vector<Cell>(needed);
    mask_ = needed - 1;
  }

 private:
  struct Cell {
    std::atomic<uint64_t> id;
    std::atomic<uint64_t> when;
  };

  std::vector<Cell> cells_;
  uint64_t mask_ = 0;
  uint64_t clock_ = 0;
  // From 1, so that a new mark counts as read.
  std::atomic<uint64_t> written_{1};
  std::atomic<uint64_t> read_{1};
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_HIT_LOG_H_
