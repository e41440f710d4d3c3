// A matmul whose sizes and strides are all given when it runs, on oneDNN's
// GEMM. It serves the products of attention, in which every size varies.

#ifndef PRIMCACHE_COMPOSE_ANY_SIZES_H_
#define PRIMCACHE_COMPOSE_ANY_SIZES_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "plan/plan.h"

namespace primcache::ops {

struct AnySizes {
  // For a canonical op. Nothing unless it is an f32 product with no registered
  // weights, no scales and no binary post-op, on matrices whose rows or columns
  // are dense.
  static std::optional<AnySizes> Of(const Signature& op);

  // A plan of one step with no arguments yet. It is unimplemented where oneDNN
  // has only a reference kernel. May throw.
  static absl::StatusOr<Plan> Compile(const Signature& pattern,
                                      const Target& target);
  // The same with its arguments, for a trial.
  static absl::StatusOr<Plan> CompileFor(const Signature& op,
                                         const Target& target);

  // A matmul in which each size and stride that is left open is 0.
  Signature pattern;
  // For each of the op's operands.
  std::vector<std::pair<int, dnnl::memory::desc>> arguments;
};

}  // namespace primcache::ops

#endif  // PRIMCACHE_COMPOSE_ANY_SIZES_H_
