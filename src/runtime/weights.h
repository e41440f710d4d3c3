// A context's packed copies of registered weights.
//
// The copies live in a store of their own, in which each version of a
// registration is a session. So they get one pack for concurrent misses, a
// budget and hits without shared writes, and an address is never part of a key.

#ifndef PRIMCACHE_RUNTIME_WEIGHTS_H_
#define PRIMCACHE_RUNTIME_WEIGHTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/runtime.h"
#include "weights/registration.h"

namespace primcache::runtime {

// A thread's hold on weights in one layout.
struct PackedSlot : store::Slot {
  const void* data = nullptr;
};

inline PackedKey KeyOf(SessionId version, const plan::Preparation* preparation,
                       const plan::Packing& packing) {
  return {
      version, packing.id,
      preparation != nullptr ? preparation->hash : std::array<uint64_t, 2>{}};
}

// These two give the current values of `registration` after `preparation`,
// which may be null, and `packing`. The caller holds the worker's weights
// table.

// Null unless this thread has used them so before.
inline store::Slot* FindPacked(Runtime& runtime, Worker& worker,
                               const internal::Registration& registration,
                               const plan::Preparation* preparation,
                               const plan::Packing& packing) {
  store::FrontTable& table = worker.weights_table();
  store::Slot* const slot =
      table.FindNext(KeyOf(registration.current_id(), preparation, packing));
  if (slot != nullptr) runtime.weights().CountHit(table, *slot);
  return slot;
}
absl::StatusOr<std::shared_ptr<store::Slot>> Pack(
    Runtime& runtime, Worker& worker,
    const internal::Registration& registration,
    const plan::Preparation* preparation, const plan::Packing& packing);

// Fills in the bytes of the copies that are not charged to the budget.
void CountUnchargedCopies(Runtime& runtime, WeightStats& stats);
// As Context::SavePackedWeights(). May throw.
absl::Status SavePackedCopies(Runtime& runtime);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_WEIGHTS_H_
