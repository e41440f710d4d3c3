// A typed call is first held against the op that came next last time.

#include <functional>
#include <limits>
#include <vector>

#include "primcache/blobs.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::expected_op_test {
namespace {

// Runs `call` until it is what follows itself.
void Teach(const std::function<void()>& call) {
  for (int i = 0; i < 3; ++i) call();
}

TEST(ExpectedOp, ServesOnlyItsOwnSessionAndInputShape) {
  Context context;
  const auto relu = [&] { EXPECT_TRUE(RunRelu(context, 4)); };
  uint64_t misses = 0;
  for (SessionId id :
       {kDefaultSession, SessionId{7}, std::numeric_limits<SessionId>::min()}) {
    const SessionScope scope(id);
    Teach(relu);
    EXPECT_EQ(context.GetStats().total.misses, ++misses) << id;
  }
  for (const char* shape :
       {"", "a", "b", "12345678", "123456789", "12345678a"}) {
    const SessionScope scope(shape, 10);
    Teach(relu);
    EXPECT_EQ(context.GetStats().total.misses, ++misses) << shape;
  }
  EXPECT_EQ(context.GetStats().total.hits, 2 * misses);
}

TEST(ExpectedOp, IsNotTakenForACallWithMoreOrFewerArguments) {
  Context context;
  const std::vector<float> two = {2};
  const ConstTensor x(two, {1, 1});
  const auto product = [&](const LinearOptions& options) {
    std::vector<float> dst(1);
    EXPECT_OK(Matmul(context, x, x, {dst, {1, 1}}, options));
    return dst[0];
  };
  const std::pair<LinearOptions, float> cases[] = {
      {{}, 4},
      {{.bias = x}, 6},
      {{.post_ops = {{Algorithm::kMul, x}}}, 8},
      {{.bias = x, .post_ops = {{Algorithm::kMul, x}}}, 12},
      {{.post_ops = {{Algorithm::kMul, x}, Algorithm::kSquare}}, 64},
      {{.post_ops = PostOps(30, {Algorithm::kAdd, x})}, 64},
      {{.post_ops = PostOps(31, {Algorithm::kAdd, x})}, 66}};
  for (const auto& taught : cases) {
    for (const auto& [options, expected] : cases) {
      Teach([&] { EXPECT_EQ(product(taught.first), taught.second); });
      EXPECT_EQ(product(options), expected);
    }
  }
  EXPECT_EQ(context.GetStats().total.misses, std::size(cases));
}

TEST(ExpectedOp, MayBeABlob) {
  Context context;
  ASSERT_OK(blobs::Set(context, {"name"},
                       {std::make_shared<int>(1), &typeid(int)}, 4));
  Teach([&] { EXPECT_NE(blobs::Get(context, {"name"})->value, nullptr); });
  EXPECT_TRUE(RunRelu(context, 4));
  Teach([&] { EXPECT_TRUE(RunRelu(context, 4)); });
  EXPECT_NE(blobs::Get(context, {"name"})->value, nullptr);
}

TEST(ExpectedOp, HasItsBuffersCheckedToTheLastElement) {
  Context context;
  std::vector<float> all(16, 1);
  const std::vector<float> weights(6, 1);
  // src is elements 6 to 8, and dst has two.
  const auto into = [&](size_t start, size_t size = 2) {
    return Matmul(context, {std::span(all).subspan(6, 3), {1, 3}},
                  {weights, {3, 2}},
                  {std::span(all).subspan(start, size), {1, 2}});
  };
  Teach([&] { EXPECT_OK(into(0)); });
  for (size_t start = 0; start <= 14; ++start)
    EXPECT_EQ(into(start).ok(), start <= 4 || start >= 9) << start;
  EXPECT_FAILS(into(0, 1), "has 4 bytes but needs 8");
  EXPECT_FAILS(Matmul(context, {weights, {1, 3}}, {weights, {3, 2}},
                      {nullptr, 8, {DataType::kF32, {1, 2}}}),
               "dst is null");
}

}  // namespace
}  // namespace primcache::test::expected_op_test
