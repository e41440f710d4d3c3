// The store's records, from the most shared to the least:
//
//   Node   one cached value, such as a compiled primitive
//   Entry  a node as one group of one session uses it
//   Slot   an entry as one thread uses it
//
// A group is a thread in the default session, an input shape in the clearing
// session, and the whole of any other. Each session has one more group, its
// holdings: the values that it keeps for no one thread or shape.
//
// These use the standard hash tables: abseil's are left broken by a failed
// allocation.
//
// Links between records change only under the store's mutex. A slot keeps its
// node alive, so a value outlives its eviction for as long as it is in use.

#ifndef PRIMCACHE_STORE_RECORDS_H_
#define PRIMCACHE_STORE_RECORDS_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "primcache/stats.h"
#include "store/history.h"
#include "store/hit_log.h"
#include "store/key_view.h"

namespace primcache::store {

class FrontTable;
class Policy;
struct Group;
struct Node;
struct Session;
struct Slot;

// What is cached. Immutable, and shared between threads.
class Value {
 public:
  virtual ~Value() = default;
};

// A count with one writer, so that adding takes no locked instruction.
class Tally {
 public:
  void Increment() { count_.store(count() + 1, std::memory_order_relaxed); }
  uint64_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> count_{0};
};

// A tally that shares its cache line with no other thread's.
struct alignas(64) LoneTally : Tally {};

// Bytes that change without the store's mutex, or after the store has gone.
struct Meter {
  std::atomic<size_t> pinned{0};
  std::atomic<size_t> scratchpads{0};
  // Charged to the budget, but kept by the layer above.
  std::atomic<size_t> outside{0};
  // The most that we can have added to the allocator's free memory, since the
  // size of the process was last looked at.
  std::atomic<size_t> slack{0};
};

// A scratchpad's bytes. Once its thread has let go of it they are pinned, for
// as long as work in flight holds this.
class ScratchpadCharge {
 public:
  ScratchpadCharge(std::shared_ptr<Meter> meter, size_t bytes)
      : meter_(std::move(meter)), bytes_(bytes) {
    meter_->pinned += bytes_;
  }
  ~ScratchpadCharge() {
    Release();
    meter_->pinned -= bytes_;
    meter_->slack += bytes_;
  }
  ScratchpadCharge(const ScratchpadCharge&) = delete;
  ScratchpadCharge& operator=(const ScratchpadCharge&) = delete;

  // Moves the bytes into the budget, unless scratchpads would have over `most`.
  bool Keep(size_t most) {
    kept_ = meter_->scratchpads.fetch_add(bytes_) + bytes_ <= most;
    (kept_ ? meter_->pinned : meter_->scratchpads) -= bytes_;
    return kept_;
  }
  void Release() {
    if (!std::exchange(kept_, false)) return;
    meter_->pinned += bytes_;
    meter_->scratchpads -= bytes_;
  }
  bool kept() const { return kept_; }

 private:
  const std::shared_ptr<Meter> meter_;
  const size_t bytes_;
  bool kept_ = false;
};

struct Entry {
  Node* node = nullptr;
  Group* group = nullptr;
  std::vector<std::shared_ptr<Slot>> slots;
  // In the session's queue, and the node's stamp when it was last queued.
  std::list<Entry*>::iterator place;
  uint64_t queued = 0;
};

struct Node {
  enum class State : uint8_t { kMaking, kCached, kGone };

  Node(KeyView view, OpKind op_kind) : key(view), kind(op_kind) {}
  ~Node() {
    value.reset();
    if (meter != nullptr) meter->pinned -= bytes;
  }

  // Moves the node's bytes from the budget to the pinned count.
  void Retire(const std::shared_ptr<Meter>& store_meter) {
    meter = store_meter;
    meter->pinned += bytes;
    state = State::kGone;
  }

  // For a node that was never cached, when a cached value comes to pay for it.
  size_t TakePinnedBytes() {
    const size_t taken = bytes.exchange(0);
    meter->pinned -= taken;
    return taken;
  }

  const StoredKey key;
  const OpKind kind;
  std::atomic<State> state{State::kMaking};

  // Changes only while it is cached, and under the store's mutex.
  std::atomic<size_t> bytes{0};
  // Written once, before `state` leaves kMaking.
  std::shared_ptr<const Value> value;
  std::chrono::nanoseconds make_time{0};
  absl::Status failure;
  // The IDs of the nodes that its value was built on and may keep alive. A use
  // of it is a use of them, and it is evicted with any of them.
  std::vector<uint64_t> parts;

  // The node itself while it is cached; then the next node in its Sweep.
  std::shared_ptr<Node> link;
  bool evicted = false;
  bool is_part = false;
  // Its name to the policy, and the ledger's clock at its last known use.
  uint64_t id = 0;
  uint64_t used = 0;
  // The clock when it was cached, and its uses but for the hits of live slots.
  uint64_t admitted = 0;
  uint64_t uses = 0;
  Past past = Past::kNone;
  bool thread_bound = false;
  // Whether it stays without entries.
  bool warmed = false;
  // As Made::stranded_bytes.
  size_t stranded_bytes = 0;
  // The policy that limits such nodes, if it strands any.
  Policy* stranding = nullptr;
  std::unordered_map<const Group*, std::unique_ptr<Entry>> entries;
  std::unordered_map<Session*, int> entries_by_session;
  std::shared_ptr<Meter> meter;
};

// The layer above derives from this to keep what an execution writes.
struct Slot : std::enable_shared_from_this<Slot> {
  virtual ~Slot() = default;

  std::shared_ptr<Node> node;
  size_t bytes = 0;
  std::weak_ptr<FrontTable> table;
  Entry* entry = nullptr;
  std::shared_ptr<Slot> next_revoked;

  // What a hit reads comes last, next to the derived class's own.
  StoredKey key;
  // In the clearing session only.
  std::shared_ptr<Group> shape;
  std::shared_ptr<LoneTally> session_hits;
  // Set before the slot's table is told, so that no hit follows a drop.
  std::atomic<bool> revoked{false};
  OpKind kind = OpKind::kCustom;
  HitLog::Mark mark;
  Tally hits;
  // The slot that was hit after this one last time, if the table is still in
  // that epoch.
  Slot* successor = nullptr;
  uint64_t successor_epoch = 0;
};

// Revoked slots, linked through themselves so that revoking allocates nothing.
class RevokedSlots {
 public:
  RevokedSlots() = default;
  RevokedSlots(const RevokedSlots&) = delete;
  RevokedSlots& operator=(const RevokedSlots&) = delete;
  ~RevokedSlots() {
    while (Pop() != nullptr) {
    }
  }

  void Push(std::shared_ptr<Slot> slot) {
    slot->next_revoked = std::move(head_);
    head_ = std::move(slot);
  }
  // Null once empty.
  std::shared_ptr<Slot> Pop() {
    std::shared_ptr<Slot> slot = std::move(head_);
    if (slot != nullptr) head_ = std::move(slot->next_revoked);
    return slot;
  }
  void Swap(RevokedSlots& other) { head_.swap(other.head_); }

 private:
  std::shared_ptr<Slot> head_;
};

struct Group {
  bool is_holdings() const { return name.empty(); }

  Session* session = nullptr;
  std::string name;
  std::unordered_set<Entry*> entries;
  // Orders the clearing session's groups by their last use.
  std::atomic<uint64_t> used{0};
};

struct Session {
  SessionId id = 0;
  std::unordered_map<std::string, std::shared_ptr<Group>> groups;
  std::list<Entry*> queue;
  size_t bytes = 0;
  size_t budget_bytes = kUnlimited;
  // Without the hits in live front tables, which are tallied by table.
  Counters counters;
  std::unordered_map<const FrontTable*, std::shared_ptr<LoneTally>> hits;
  // In the ledger's list of busy sessions, or of idle ones.
  std::list<Session*>::iterator place;
  bool idle = false;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_RECORDS_H_
