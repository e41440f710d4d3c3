#include "ops/kernel_facts.h"

#include "absl/strings/match.h"

namespace primcache::ops {

KernelFacts FactsOf(std::string_view implementation) {
  // The first that matches holds. The kernels that are not generated for the op
  // apply a post-op's operand to one element at a time.
  static constexpr KernelFacts kSorts[] = {
      {.mark = "ref", .time = 50, .time_with_operands = 100, .reference = true},
      {.mark = "brg", .time = 1, .time_with_operands = 1, .brgemm = true},
      {.mark = "gemm",
       .time = 1.25,
       .time_with_operands = 4,
       .shares_code = true},
      {.mark = "jit", .time = 1, .time_with_operands = 1},
      {.mark = "", .time = 1.25, .time_with_operands = 4}};
  const KernelFacts* sort = kSorts;
  while (!absl::StrContains(implementation, sort->mark)) ++sort;
  KernelFacts facts = *sort;
  facts.shares_code |=
      absl::StrContains(implementation, "amx") ||
      (facts.reference && absl::StrContains(implementation, "gemm"));
  return facts;
}

}  // namespace primcache::ops
