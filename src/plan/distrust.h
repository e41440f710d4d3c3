// Kernels that oneDNN offers for an op, and that no layout makes right for it.
// The tests named "KnownTrap" hold an example of each.

#ifndef PRIMCACHE_PLAN_DISTRUST_H_
#define PRIMCACHE_PLAN_DISTRUST_H_

#include <string_view>

#include "primcache/signature.h"

namespace primcache::ops {

// For a canonical `op`, with its operands as they are staged.
bool Distrusts(const Signature& op, std::string_view implementation);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_DISTRUST_H_
