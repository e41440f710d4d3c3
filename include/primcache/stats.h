// What Context::GetStats() reports. These are plain values.

#ifndef PRIMCACHE_STATS_H_
#define PRIMCACHE_STATS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "primcache/session.h"
#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

// As a capacity or a budget: no limit.
inline constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

// Counts since the context was made. A call that is refused counts nowhere.
struct Counters {
  uint64_t hits = 0;       // Calls that found an entry, or waited for one.
  uint64_t misses = 0;     // Calls that made an entry, or ran without one.
  uint64_t compiles = 0;   // Misses that had to compile a primitive.
  uint64_t evictions = 0;  // Primitives that a limit pushed out.
  std::chrono::nanoseconds compile_time{0};
  // Compiles of what a limit had evicted or kept out. Close, but not exact.
  uint64_t recompiles = 0;

  friend bool operator==(const Counters&, const Counters&) = default;
};

struct SessionStats {
  // Here an eviction is a primitive that this session lost to a limit.
  Counters counters;
  size_t entries = 0;
  // Input shapes in the clearing session, threads in the default one.
  size_t groups = 0;
  // A primitive that sessions share counts in full for each of them.
  size_t bytes = 0;
  size_t budget_bytes = kUnlimited;
};

struct MemoryStats {
  size_t primitives = 0;    // Estimated; docs/memory.md says how.
  size_t scratchpads = 0;   // Exact.
  size_t front_tables = 0;  // Each thread's slots and their memory objects.
  size_t sessions = 0;      // Entries, counters and the policy's history.
  // Out of the cache, so outside the budget, but kept alive by a handle or by
  // work in flight.
  size_t pinned = 0;

  // What the budget limits.
  size_t total() const {
    return primitives + scratchpads + front_tables + sessions;
  }
};

// Packed copies of registered weights. The bytes are exact.
struct WeightStats {
  uint64_t packs = 0;
  uint64_t evictions = 0;
  std::chrono::nanoseconds pack_time{0};
  size_t bytes = 0;
  size_t pinned_bytes = 0;
  size_t budget_bytes = 0;
};

// Executions under CompareOptions.
struct CompareStats {
  uint64_t compared = 0;
  uint64_t mismatched = 0;
  // The reference could not be run, or the sink threw.
  uint64_t failed = 0;
};

// Work off the request path. It is in none of the Counters.
struct AheadStats {
  // By a warm-up or in the background, and of stand-ins.
  uint64_t compiles = 0;
  std::chrono::nanoseconds compile_time{0};
  // Misses that ran on a stand-in, and the compiles queued for them now.
  uint64_t stand_in_calls = 0;
  size_t pending = 0;
};

// The trials in which kernels prove themselves; see Options::verify_kernels.
// They are in none of the Counters.
struct VerifyStats {
  struct PassedOver {
    std::string implementation;
    // The op for which it was tried.
    std::string signature;
  };

  // Each form of op counts once for each kernel that was tried for it.
  uint64_t forms = 0;
  // The trials that a kernel failed, and the first 64 of them.
  uint64_t wrong = 0;
  std::vector<PassedOver> passed_over;
  std::chrono::nanoseconds time{0};
};

struct Stats {
  Counters total;
  std::map<OpKind, Counters> by_kind;
  // A dropped session leaves this list, and so does the oldest once more than
  // 256 have no entries. Their counts stay in `total` and `by_kind`.
  std::map<SessionId, SessionStats> by_session;

  size_t primitives = 0;
  size_t entries = 0;
  size_t capacity = 0;
  size_t budget_bytes = 0;
  MemoryStats bytes;
  WeightStats weights;
  CompareStats comparisons;

  size_t onednn_cache_capacity = 0;
  // oneDNN's own cache is on and keeps what our limits evict. Set
  // Options::take_over_onednn_cache to make them hold.
  bool onednn_cache_undercuts_budget = false;

  AheadStats ahead = {};
  VerifyStats verification = {};
  // How many times the size of a form's primitives has been measured.
  uint64_t sizes_learnt = 0;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_STATS_H_
