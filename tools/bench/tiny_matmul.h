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

// One thread's buffers. Calls alternate between two inputs and two outputs, so
// that every call has to point memory objects elsewhere.
struct alignas(4096) TinyBuffers {
  static TinyBuffers& OfThisThread();

  void Next() { turn ^= 1; }
  std::span<const float> src() const { return srcs[turn]; }
  std::span<float> dst() { return dsts[turn]; }

  std::array<float, size_t{64} * 64> weights;
  std::array<float, 64> srcs[2];
  std::array<float, 64> dsts[2];
  // Variables, as a kernel's sizes are.
  int64_t m = 1;
  int64_t k = 64;
  int64_t n = 64;
  int turn = 0;
};

// Caches `count` other ops for this thread and session.
void AddOtherEntries(Context& context, int count);

// The typed call, in `session`, among 256 other entries.
Side TinyCall(Context& context, SessionId session = kDefaultSession,
              int threads = 1);
// The same primitive held by hand.
Side TinyHeld(int threads = 1);

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_TINY_MATMUL_H_
