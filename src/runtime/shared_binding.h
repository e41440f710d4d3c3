// One thread's slot for a shared plan. It finds the plan's pieces in the
// thread's front table on each call, so the eviction policy sees them used and
// an idle plan pins none.

#ifndef PRIMCACHE_RUNTIME_SHARED_BINDING_H_
#define PRIMCACHE_RUNTIME_SHARED_BINDING_H_

#include <chrono>
#include <vector>

#include "compose/shared_plan.h"
#include "runtime/binding.h"

namespace primcache::runtime {

class SharedBinding final : public Binding {
 public:
  // If it `stands_in`, the op's own primitive is wanted from the first call.
  SharedBinding(Runtime& runtime, const ops::Plan& plan,
                const std::vector<int>& positions, const BufferRules& rules,
                bool stands_in);

 private:
  absl::Status RunIndirectly(const CallState& state,
                             const Buffer* buffers) override;
  absl::Status Execute(Worker& worker, const Buffer* buffers) override;

  // Fills `pieces_`. `fresh` keeps those that may have found no room in the
  // cache.
  absl::Status FindPieces(const CallState& state, Slots& fresh);
  absl::Status PointPiecesAtWeights(const CallState& state,
                                    const Buffer* buffers, Slots& fresh);
  // Whether the time that this shape has lost would have paid for its own
  // primitive.
  bool HasEarnedItsOwn(Runtime& runtime) const;

  const ops::SharedPlan& shared_;
  // Of the call under way.
  absl::InlinedVector<Binding*, 3> pieces_;
  // For each argument of each matmul of any sizes, in order.
  std::vector<dnnl::memory> memories_;
  const bool stands_in_;
  uint64_t calls_ = 0;
  std::chrono::nanoseconds time_{0};
  std::chrono::nanoseconds compile_time_{0};
};

// Caches a piece with no entry.
absl::StatusOr<store::Prepared> PreparePiece(
    Runtime& runtime, const ops::SharedPlan::Piece& piece,
    const ops::Target& target, bool evicts);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_SHARED_BINDING_H_
