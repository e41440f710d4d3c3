// A matmul whose number of rows is given when it runs. It stands in for the
// matmuls and inner products that differ only in that number.

#ifndef PRIMCACHE_PLAN_ANY_ROWS_H_
#define PRIMCACHE_PLAN_ANY_ROWS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "plan/plan.h"

namespace primcache::ops {

struct AnyRows {
  // For a canonical signature. Unset where none can stand in.
  static std::optional<AnyRows> Of(const Signature& op);

  // The plan has one step, or none if oneDNN has only a reference kernel.
  absl::StatusOr<Plan> Compile(const Target& target) const;

  // The plan for `op` itself, on the primitive that Compile() gave.
  Plan PlanFor(const Signature& op, const Plan& compiled) const;

  // Of one row. Its operands are in the op's order, and none is registered.
  Signature matmul;
  int64_t rows = 0;
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_ANY_ROWS_H_
