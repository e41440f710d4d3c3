#include "kernels/width.h"

#include <atomic>

namespace primcache::kernels {
namespace {

constinit std::atomic<int> vector_bits{128};

}  // namespace

void UseVectorsOf(int bits) { vector_bits = bits; }
int VectorBits() { return vector_bits.load(std::memory_order_relaxed); }

}  // namespace primcache::kernels
