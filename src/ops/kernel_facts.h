// What is known of each sort of oneDNN's kernels, by its name.

#ifndef PRIMCACHE_OPS_KERNEL_FACTS_H_
#define PRIMCACHE_OPS_KERNEL_FACTS_H_

#include <string_view>

namespace primcache::ops {

struct KernelFacts {
  // The part of a name that marks the sort.
  std::string_view mark;
  // Its time over that of the best kernel that such an op could have, without
  // post-ops that have operands and with them.
  double time;
  double time_with_operands;
  // Whether it calls code that is the process's and not the primitive's.
  bool shares_code = false;
  // Whether it is oneDNN's reference kernel, or wraps it.
  bool reference = false;
  // Whether it is built on small matrix products, as the fastest matmuls are.
  bool brgemm = false;
};

KernelFacts FactsOf(std::string_view implementation);

inline bool IsReference(std::string_view implementation) {
  return FactsOf(implementation).reference;
}

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_KERNEL_FACTS_H_
