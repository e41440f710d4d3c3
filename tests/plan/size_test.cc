#include <vector>

#include "cli/resident.h"
#include "primcache/primcache.h"
#include "process/heap.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test {
namespace {

void Convolve(Context& context, int64_t width) {
  const std::vector<float> src(16 * (width + 144), 1);
  std::vector<float> dst(16 * width);
  ASSERT_OK(Convolution(context, {src, {1, 16, width}}, {src, {16, 16, 3}},
                        {dst, {1, 16, width}},
                        {.dilations = {6}, .pad_begin = {6}}));
}

TEST(Sizes, AreLearntOnceAFormHasEnoughPrimitivesAndChargedToThoseCached) {
  Context context({.budget_bytes = 16 << 20, .take_over_onednn_cache = true});
  const SessionScope session(7);
  Convolve(context, 100);
  Convolve(context, 101);
  context.AwaitBackgroundWork();
  EXPECT_EQ(context.GetStats().sizes_learnt, 0);
  for (int width = 102; width < 140; ++width) Convolve(context, width);
  context.AwaitBackgroundWork();
  const Stats stats = context.GetStats();
  EXPECT_GE(stats.sizes_learnt, 1);
  EXPECT_LE(stats.sizes_learnt, 6);
  EXPECT_EQ(stats.total.compiles, 40);
  EXPECT_EQ(stats.ahead.compiles, 0);
  EXPECT_LE(stats.bytes.total(), 16 << 20);
  EXPECT_GE(stats.by_session.at(7).bytes, stats.bytes.primitives);
  EXPECT_LE(stats.by_session.at(7).bytes, stats.bytes.total());
  context.Clear();
  EXPECT_EQ(context.GetStats().bytes.primitives, 0);
  EXPECT_EQ(context.GetStats().by_session.at(7).bytes, 0);
}

TEST(Sizes, AreNotLearntFromOneDnnsOwnCache) {
  Context context({.budget_bytes = 16 << 20});
  for (int width = 100; width < 140; ++width) Convolve(context, width);
  context.AwaitBackgroundWork();
  EXPECT_EQ(context.GetStats().sizes_learnt, 0);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(Heap, ASweepGivesBackHolesAndLeavesWhatIsInUse) {
  std::vector<std::string> blocks(200);
  for (std::string& block : blocks) block.assign(100 << 10, 'x');
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 4 != 3) std::string().swap(blocks[i]);
  }
  const double before = cli::ResidentBytes();
  EXPECT_GT(process::SweepOwnHeap(), 10 << 20);
  EXPECT_GT(before - cli::ResidentBytes(), 9 << 20);
  for (size_t i = 3; i < blocks.size(); i += 4)
    EXPECT_EQ(blocks[i], std::string(100 << 10, 'x'));
}
#endif

}  // namespace

}  // namespace primcache::test
