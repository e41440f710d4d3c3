// A context's packed copies of registered weights.
//
// The copies live in a store of their own, in which each version of a
// registration is a session. So they get one pack for concurrent misses, a
// budget and hits without shared writes, and an address is never part of a key.

#ifndef PRIMCACHE_RUNTIME_WEIGHTS_H_
#define PRIMCACHE_RUNTIME_WEIGHTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/registration.h"

namespace primcache::runtime {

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

// Fills in the bytes of the copies that are not charged to the budget.
void CountUnchargedCopies(Runtime& runtime, WeightStats& stats);
// As Context::SavePackedWeights(). May throw.
absl::Status SavePackedCopies(Runtime& runtime);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_WEIGHTS_H_
