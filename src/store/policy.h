// Chooses what to evict.
//
// Touch() may be called from any thread at any time. The rest needs a lock.

#ifndef PRIMCACHE_STORE_POLICY_H_
#define PRIMCACHE_STORE_POLICY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>

namespace primcache::store {

class Policy {
 public:
  struct Item {
    // The clock at the last use.
    std::atomic<uint64_t> used{0};
    uint64_t queued = 0;
    std::list<Item*>::iterator place;
  };

  // The clock ticks only on a miss, so in a steady state a hit writes nothing.
  void Touch(Item& item) const {
    const uint64_t now = clock_.load(std::memory_order_relaxed);
    if (item.used.load(std::memory_order_relaxed) != now) {
      item.used.store(now, std::memory_order_relaxed);
    }
  }

  void Insert(Item& item) {
    item.used = item.queued = clock_++;
    item.place = queue_.insert(queue_.end(), &item);
  }
  void Remove(Item& item) { queue_.erase(item.place); }

  // Removes and returns the item to evict: the oldest, unless it has been used
  // since it was queued.
  Item& Evict() {
    for (size_t left = queue_.size();; --left) {
      Item& item = *queue_.front();
      if (item.used == item.queued || left == 0) {
        queue_.pop_front();
        return item;
      }
      item.queued = item.used;
      queue_.splice(queue_.end(), queue_, item.place);
    }
  }

  size_t size() const { return queue_.size(); }

 private:
  alignas(64) std::atomic<uint64_t> clock_{1};
  alignas(64) std::list<Item*> queue_;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_POLICY_H_
