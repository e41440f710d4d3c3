// Whether giving memory back holds up the host's own threads.

#include <chrono>
#include <cstring>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "bench/child.h"
#include "bench/harness.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Block = std::unique_ptr<char[]>;

constexpr size_t kHeapBytes = size_t{1} << 30;
// Long enough for a trim to fall due, if one is wanted.
constexpr auto kLength = std::chrono::seconds(45);
// No allocation takes this long unless it waits.
constexpr auto kStall = std::chrono::microseconds(200);

void MissWithoutAPause(const std::stop_token& stop) {
  constexpr int64_t kMostRows = 4096;
  Context context({.budget_bytes = 32 << 20, .shapes = Shapes::kExact});
  const std::vector<float> src(kMostRows * 64, 0.25F);
  std::vector<float> dst(src.size());
  for (int64_t rows = 1; !stop.stop_requested(); rows = rows % kMostRows + 1) {
    Must(Matmul(context, {src, {rows, 64}}, {src, {64, 64}}, {dst, {rows, 64}},
                {.post_ops = {Algorithm::kGeluErf}}));
  }
}

double StalledShare() {
  std::mt19937 random(1);
  const auto size = [&] { return 2048 + random() % 16384; };
  std::vector<Block> blocks;
  for (size_t total = 0; total < kHeapBytes;) {
    const size_t bytes = size();
    std::memset(blocks.emplace_back(new char[bytes]).get(), 1, bytes);
    total += bytes;
  }
  for (size_t i = 0; i < blocks.size(); i += 2) blocks[i].reset();
  // The first allocations sort all those holes, which is no fault of ours.
  for (int i = 0; i < 1000; ++i)
    benchmark::DoNotOptimize(Block(new char[size()]).get());

  const std::jthread cache(MissWithoutAPause);
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double> stalled{0};
  for (Clock::time_point last = start; last - start < kLength;) {
    benchmark::DoNotOptimize(Block(new char[size()]).get());
    const Clock::time_point now = Clock::now();
    if (now - last > kStall) stalled += now - last;
    last = now;
  }
  return stalled / kLength;
}

const Registration kStalls({{"host_stalled_share"}, [] {
                              return Figures{{"host_stalled_share",
                                              InChild(StalledShare)}};
                            }});

}  // namespace

}  // namespace primcache::bench
