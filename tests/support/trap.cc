#include "support/trap.h"

#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "plan/staging.h"

namespace primcache::test {

void RunWithEachDefence(void (*body)(Context&)) {
  {
    SCOPED_TRACE("with the lists alone");
    Context context({.verify_kernels = false});
    body(context);
  }
  SCOPED_TRACE("with the trials alone");
  ops::known_traps_are_ignored = true;
  const absl::Cleanup restore = [] { ops::known_traps_are_ignored = false; };
  Context context({.verify_kernels = true});
  body(context);
  const Stats stats = context.GetStats();
  for (const auto& kernel : stats.verification.passed_over)
    std::cout << "a trial caught " << kernel.implementation << '\n';
}

}  // namespace primcache::test
