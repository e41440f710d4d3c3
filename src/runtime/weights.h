// Registrations of weights, and a context's packed copies of them.
//
// The copies live in a store of their own, in which each version of a
// registration is a session. So they get one pack for concurrent misses, a
// budget and hits without shared writes, and an address is never part of a key.

#ifndef PRIMCACHE_RUNTIME_WEIGHTS_H_
#define PRIMCACHE_RUNTIME_WEIGHTS_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "plan/packing.h"
#include "primcache/weights.h"
#include "process/fork.h"
#include "runtime/runtime.h"

namespace primcache::runtime {

// One set of values. Its packed copies go when it does.
class Version {
 public:
  Version(const void* data, std::shared_ptr<const void> owner);
  ~Version();

  SessionId id() const { return id_; }
  const void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  void AddUser(Runtime& runtime);

 private:
  const SessionId id_;
  const void* const data_;
  const std::shared_ptr<const void> owner_;
  process::Mutex mutex_;
  std::vector<std::weak_ptr<Runtime>> users_ ABSL_GUARDED_BY(mutex_);
};

class Registration : public std::enable_shared_from_this<Registration> {
 public:
  SessionId current_id() const {
    return current_id_.load(std::memory_order_acquire);
  }
  std::shared_ptr<Version> current() const;
  void Replace(std::shared_ptr<Version> version);

 private:
  std::atomic<SessionId> current_id_{0};
  mutable process::Mutex mutex_;
  std::shared_ptr<Version> current_ ABSL_GUARDED_BY(mutex_);
};

// A thread's hold on weights in one layout.
struct PackedSlot : store::Slot {
  const void* data = nullptr;
};

// These two give the current values of `registration` in the layout of
// `packing`. The caller holds the worker's weights table.

// Null unless this thread has used them so before.
inline store::Slot* FindPacked(Runtime& runtime, Worker& worker,
                               const Registration& registration,
                               const ops::Packing& packing) {
  store::FrontTable& table = worker.weights_table();
  store::Slot* const slot =
      table.FindNext(PackedKey(registration.current_id(), packing.id));
  if (slot != nullptr) runtime.weights().CountHit(table, *slot);
  return slot;
}
absl::StatusOr<std::shared_ptr<store::Slot>> Pack(
    Runtime& runtime, Worker& worker, const Registration& registration,
    const std::shared_ptr<const ops::Packing>& packing);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_WEIGHTS_H_
