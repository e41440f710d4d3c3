#include "support/trap.h"

#include <iostream>

#include "ops/known_traps.h"

namespace primcache::test {
namespace {

bool traps_are_ignored = false;

}  // namespace

IgnoredTraps::IgnoredTraps() { traps_are_ignored = true; }
IgnoredTraps::~IgnoredTraps() { traps_are_ignored = false; }

void RunWithEachDefence(void (*body)(Context&)) {
  {
    SCOPED_TRACE("with the lists alone");
    Context context({.verify_kernels = false});
    body(context);
  }
  SCOPED_TRACE("with the trials alone");
  const IgnoredTraps ignored;
  Context context({.verify_kernels = true});
  body(context);
  const Stats stats = context.GetStats();
  for (const auto& kernel : stats.verification.passed_over)
    std::cout << "a trial caught " << kernel.implementation << '\n';
}

}  // namespace primcache::test

// In place of the library's.
bool primcache::ops::AvoidsKnownTraps() { return !test::traps_are_ignored; }
