// The op that call overheads are measured on: 1x64x64, in f32.

#ifndef PRIMCACHE_BENCH_TINY_MATMUL_H_
#define PRIMCACHE_BENCH_TINY_MATMUL_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "bench/harness.h"
#include "primcache/primcache.h"

namespace primcache::bench {

inline constexpr int64_t kTinyCalls = 4000;
inline constexpr int kTinyRounds = 201;
inline constexpr size_t kTinyRows = 4;

// One thread's buffers. Calls alternate between two inputs and two outputs, so
// that every call has to point memory objects elsewhere.
struct alignas(4096) TinyBuffers {
  static TinyBuffers& OfThisThread();

  void Next() { turn ^= 1; }
  int64_t RandomRows() {
    random = random * 1664525 + 1013904223;
    return static_cast<int64_t>(1 + (random >> 24) % kTinyRows);
  }
  std::span<const float> src() const { return srcs[turn]; }
  std::span<float> dst() { return dsts[turn]; }

  std::array<float, size_t{64} * 64> weights;
  std::array<float, 64 * kTinyRows> srcs[2];
  std::array<float, 64 * kTinyRows> dsts[2];
  // Variables, as a kernel's sizes are.
  int64_t m = 1;
  int64_t k = 64;
  int64_t n = 64;
  int turn = 0;
  uint32_t random = 1;
};

// Caches `count` other ops for this thread and session.
void AddOtherEntries(Context& context, int count);

// How a call differs from the plainest.
enum class Tiny {
  kPlain,
  // The held side has its weights packed by hand.
  kRegistered,
  // From 1 to kTinyRows, in an order that cannot be foreseen.
  kRandomRows,
};

// The typed call, in `session`, among 256 other entries.
Side TinyCall(Context& context, SessionId session = kDefaultSession,
              int threads = 1, Tiny variant = Tiny::kPlain);
// The same primitives held by hand.
Side TinyHeld(int threads = 1, Tiny variant = Tiny::kPlain);

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_TINY_MATMUL_H_
