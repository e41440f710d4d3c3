// Made-up values for an op's tensors, on which any right kernel gives nearly
// the same result, since every float type holds them exactly.

#ifndef PRIMCACHE_VERIFY_SEEDED_H_
#define PRIMCACHE_VERIFY_SEEDED_H_

#include <cstddef>
#include <vector>

#include "primcache/signature.h"

namespace primcache::verify {

// How many bytes follow each tensor, to catch a kernel that writes past it.
inline constexpr size_t kGuardBytes = 4096;

// The rounds that it takes to cover all that the op's kernel may be given. The
// first has small integers, so that few results saturate dst. Later ones have
// bytes over their whole range.
int SeededRounds(const Signature& op);

// The buffer of a canonical op's operand, and its guard. Gaps get values too,
// and the padding of blocks gets zeros.
std::vector<std::byte> SeededBuffer(const Signature& op, int operand,
                                    int round);

// Copies the elements of a tensor, and leaves the bytes between them.
void CopyElements(const TensorDesc& desc, const std::byte* from, std::byte* to);

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_SEEDED_H_
