// What the store remembers in order to explain its misses. It takes a fixed
// amount of memory, and needs the store's mutex.

#ifndef PRIMCACHE_STORE_HISTORY_H_
#define PRIMCACHE_STORE_HISTORY_H_

#include <array>
#include <bitset>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "primcache/session.h"

namespace primcache::store {

// What became of a key's value when it was last cached.
enum class Past : uint8_t { kNone, kEvicted, kDropped };

struct Miss {
  enum class Sort : uint8_t {
    kCompiled,
    kJoined,  // The value was cached, but not for this thread or session.
    kNoRoom,
  };

  std::vector<uint64_t> key = {};
  SessionId session = 0;
  Sort sort = Sort::kCompiled;
  Past past = Past::kNone;
  std::chrono::nanoseconds compile_time{0};
  std::chrono::steady_clock::time_point when = {};
  // Nodes with a lower Node::admitted were cached before it.
  uint64_t order = 0;
};

class History {
 public:
  // These two do not throw: without memory, less is remembered.
  void NoteDeparture(uint64_t hash, Past how);
  // It fills in the key and the time.
  void NoteMiss(std::span<const uint64_t> key, Miss miss);

  // By a Bloom filter: wrong for about one new key in a hundred at worst.
  Past PastOf(uint64_t hash) const;
  // The newest first.
  std::vector<Miss> RecentMisses() const;

 private:
  static constexpr size_t kBits = size_t{1} << 19;
  // Then the filter starts again.
  static constexpr size_t kMostDepartures = kBits / 16;

  static std::array<size_t, 3> BitsOf(uint64_t hash, Past how);

  std::unique_ptr<std::bitset<kBits>> departed_;
  size_t departures_ = 0;
  std::array<Miss, 32> misses_;
  size_t missed_ = 0;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_HISTORY_H_
