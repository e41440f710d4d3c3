// A valid signature of every op kind, between them using every field and Arg.

#ifndef PRIMCACHE_TESTS_SUPPORT_EVERY_OP_H_
#define PRIMCACHE_TESTS_SUPPORT_EVERY_OP_H_

#include <vector>

#include "primcache/execute.h"
#include "support/sample.h"

namespace primcache::test {

std::vector<Signature> EveryOp();

// Positive values for each operand, which `random` owns.
std::vector<Buffer> BuffersFor(const Signature& op, Sampler& random);

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_EVERY_OP_H_
