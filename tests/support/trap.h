// A test of something that oneDNN gets wrong. Its body runs twice: with the
// lists of known traps alone, and with the kernels' trials alone.

#ifndef PRIMCACHE_SUPPORT_TRAP_H_
#define PRIMCACHE_SUPPORT_TRAP_H_

#include "gtest/gtest.h"
#include "primcache/context.h"

namespace primcache::test {

// While it lives, only trials and checks stand between an op and a known trap.
struct IgnoredTraps {
  IgnoredTraps();
  ~IgnoredTraps();
};

void RunWithEachDefence(void (*body)(Context&));

}  // namespace primcache::test

#define TRAP_TEST(name)                               \
  void name(Context& context);                        \
  TEST(KnownTrap, name) { RunWithEachDefence(name); } \
  void name(Context& context)

#endif  // PRIMCACHE_SUPPORT_TRAP_H_
