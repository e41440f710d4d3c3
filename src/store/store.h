// A thread-safe cache of values that are slow to make, with sessions and
// limits. It knows nothing of what the values are.
//
// A call holds its thread's front table, looks there, and then reports a hit
// with CountHit() or goes to Resolve(). Values are made and destroyed outside
// the store's mutex.

#ifndef PRIMCACHE_STORE_STORE_H_
#define PRIMCACHE_STORE_STORE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "process/fork.h"
#include "store/front_table.h"
#include "store/ledger.h"
#include "store/node_map.h"

namespace primcache::store {

struct Made {
  std::shared_ptr<const Value> value;
  size_t bytes = 0;
  // What making it allocated and freed again.
  size_t garbage_bytes = 0;
  // False for a value that the caller already had.
  bool compiled = true;
  // The part of the time that was not spent on making it.
  std::chrono::nanoseconds other_time{0};
  // As Node::parts, for Replace().
  std::vector<uint64_t> parts = {};
  // For a value that is quick to make, but whose small allocations land among
  // the host's tensors. On glibc it can keep a hole of this size from being
  // used again, so few such values are kept.
  size_t stranded_bytes = 0;
};

struct Request {
  // Names the value in every session and thread.
  KeyView key;
  // Names the slot in the caller's table, so it tells sessions apart.
  KeyView front_key;
  OpKind kind = OpKind::kCustom;
  Scope scope;
  // Whether the key names the caller's thread, so the value goes with it.
  bool thread_bound = false;
  // If false, the value is made and counted, but not kept.
  bool cacheable = true;
  // False if making the value is known to compile nothing.
  bool may_compile = true;
};

struct Resolved {
  std::shared_ptr<Slot> slot;
  bool miss = false;
};

struct Prepared {
  // Null if there was no room for it, or if it was `cleared` while being made.
  std::shared_ptr<const Node> node;
  bool made = false;
  bool cleared = false;
};

class Store {
 public:
  using Make = absl::FunctionRef<absl::StatusOr<Made>()>;
  // Makes the calling thread's slot for a value, and sets its `bytes`.
  using Bind = absl::FunctionRef<std::shared_ptr<Slot>(const Value&)>;

  // With `return_memory`, freed memory is handed back to the system.
  explicit Store(const Limits& limits, bool return_memory = false,
                 Sweep::Observer on_evict = nullptr);
  ~Store();

  // A table must be added before it is used, and removed before it goes.
  void AddTable(FrontTable& table);
  void RemoveTable(FrontTable& table, uint64_t thread);

  // It calls the one method of the ledger that needs no mutex.
  void CountHit(FrontTable& table, Slot& slot) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    table.log().Record(slot.mark);
    slot.session_hits->Increment();
    slot.hits.Increment();
    table.hits(slot.kind).Increment();
    ledger_.Touch(slot);
  }

  // Finds or makes the value, and installs a slot for it in `table`, which the
  // caller holds. Of the threads that miss together, one runs `make` and the
  // others sleep; all get its error, which is not remembered. A value that the
  // limits leave no room for is returned all the same.
  absl::StatusOr<Resolved> Resolve(FrontTable& table, const Request& request,
                                   Make make, Bind bind);

  // As Resolve(), but the slot is null if the value is not cached.
  Resolved Find(FrontTable& table, const Request& request, Bind bind);

  // Puts a value that is made already in the place of any other, in one step.
  // For keys that Resolve() and Prepare() are never given.
  void Replace(FrontTable& table, const Request& request, Made made, Bind bind);

  // Caches the value with no miss, for a later Resolve() to find.
  // One that comes while it is being made waits for it.
  absl::StatusOr<Prepared> Prepare(KeyView key, OpKind kind,
                                   const Purpose& purpose, Make make);
  // Null unless it is cached. This counts as a use to the policy only.
  std::shared_ptr<const Node> Peek(KeyView key);

  void Erase(KeyView key);
  // `select` sees each cached node, under the mutex, and says whether it goes.
  void EraseIf(absl::FunctionRef<bool(const Node&)> select);

  // Values being made when these are called are not cached afterwards.
  void DropSession(SessionId id);
  void Clear();

  void SetCapacity(size_t capacity);
  void SetBudget(size_t bytes);
  void SetSessionBudget(SessionId id, size_t bytes);

  bool enabled() const { return enabled_; }
  size_t budget_bytes() const { return budget_bytes_; }
  // Bytes that the caller keeps within this budget. A miss makes room for them.
  std::atomic<size_t>& outside_bytes() { return meter_->outside; }
  // `weigh` sees each cached node, under the mutex, and gives its bytes anew.
  void Reweigh(absl::FunctionRef<size_t(const Node&)> weigh);

  // Frees what each table's owner can spare, and evicts down to `bytes`.
  void Trim(size_t bytes);

  // Makes room for a scratchpad. Scratchpads get half the budget at most, and
  // one that is not kept must be freed after the call.
  std::shared_ptr<ScratchpadCharge> ChargeScratchpad(size_t bytes);

  bool HasLimitsOfItsOwn(SessionId id) const;
  size_t Charged() const;
  Stats Report() const;
  std::vector<Listed> List() const;
  std::vector<Miss> RecentMisses() const;

 private:
  // A value being made.
  struct Flight {
    std::shared_ptr<Node> node;
    Scope scope;
    // Whether other threads can find the node, and so whether it may be cached.
    bool mapped = false;
    bool may_compile = true;
  };

  absl::StatusOr<Resolved> FindOrMake(FrontTable& table, const Request& request,
                                      Make make, Bind bind);
  absl::StatusOr<Resolved> Lead(std::shared_ptr<Node> node, bool mapped,
                                FrontTable& table, const Request& request,
                                Make make, Bind bind);
  // Makes the value of `flight`, has `finish` do what it must before the mutex
  // is taken again, and then `publish` under it.
  absl::Status Fly(Flight& flight, Make make,
                   absl::FunctionRef<void(const Made&)> finish,
                   absl::FunctionRef<void(Sweep&)> publish);
  Prepared Hold(const std::shared_ptr<Node>& node, const Purpose& purpose);
  // Sleeps until `node` is made. False if that could deadlock.
  bool Await(const Node& node, uint64_t thread);
  Resolved Publish(std::shared_ptr<Slot> slot, bool cacheable,
                   FrontTable& table, const Scope& scope, Sweep& sweep)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Cancel(Flight& flight);
  Resolved Join(const std::shared_ptr<Node>& node, FrontTable& table,
                const Request& request, Bind bind);
  // Runs `change` under the mutex, and then disposes of what it removed.
  void Edit(absl::FunctionRef<void(Ledger&, Sweep&)> change);
  void TrimTables();
  enum class When { kNow, kIfGrown };
  void ReturnMemory(When when);

  const std::shared_ptr<Meter> meter_;
  const Sweep::Observer on_evict_;
  NodeMap map_;
  std::atomic<bool> enabled_;
  const bool return_memory_;
  std::atomic<size_t> budget_bytes_;
  // Since memory was last given back.
  std::atomic<size_t> untrimmed_{0};
  std::atomic<int64_t> least_uncharged_{std::numeric_limits<int64_t>::max()};
  std::atomic<std::chrono::steady_clock::time_point> last_scratchpad_trim_;

  Ledger ledger_ ABSL_GUARDED_BY(mutex_);
  mutable process::Mutex mutex_;
  std::unique_ptr<std::condition_variable_any> landed_ =
      std::make_unique<std::condition_variable_any>();
  std::vector<Flight*> flights_ ABSL_GUARDED_BY(mutex_);
  // How many other flights there have lately been beside one.
  double crowd_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the last one.
  size_t garbage_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_STORE_H_
