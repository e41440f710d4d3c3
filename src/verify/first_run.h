// Checks a primitive at its own size, on the caller's own data: a few outputs
// of its first run are compared with plain loops.

#ifndef PRIMCACHE_VERIFY_FIRST_RUN_H_
#define PRIMCACHE_VERIFY_FIRST_RUN_H_

#include <functional>

#include "plan/plan.h"

namespace primcache::verify {

// For a plan from Assemble(). `on_wrong` is called, on any thread, before the
// run fails.
void AddFirstRunCheck(plan::Plan& plan,
                      std::function<void(const Signature&)> on_wrong);

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_FIRST_RUN_H_
