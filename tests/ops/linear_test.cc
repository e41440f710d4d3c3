#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::linear_test {
namespace {

TEST(Matmul, AgreesWithPlainLoops) {
  ForEachSeed(250, [](Sampler& random, Context& context) {
    const Shape batch = random.Sizes(random.Between(0, 2), 1, 3);
    const Shape mkn = random.Sizes(3, 1, random.Pick({4, 40}));
    const auto operand = [&](int64_t rows, int64_t columns) -> Sample& {
      Shape shape = random.Narrowed(batch);
      shape.erase(shape.begin(),
                  shape.begin() + random.Between(0, std::ssize(shape)));
      shape.insert(shape.end(), {rows, columns});
      return random.Input(shape);
    };
    Sample& src = operand(mkn[0], mkn[1]);
    Sample& weights = operand(mkn[1], mkn[2]);
    Array expected = reference::Matmul(src.Read(), weights.Read());
    Sample& dst = random.Output(expected.shape);
    const Fused fused = random.AnyPostOps(expected.shape);
    LinearOptions options = {.post_ops = fused.post_ops};
    if (random.Chance(0.5)) {
      Sample& bias = random.Input(
          random.Chance(0.5) ? Shape{mkn[2]} : random.Narrowed(expected.shape));
      options.bias = bias.tensor();
      expected = reference::Binary(Algorithm::kAdd, expected, bias.Read());
    }
    expected = fused.Apply(expected, dst.Read());
    ASSERT_OK(Matmul(context, src, weights, dst, options));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Matmul, ReadsATransposedTensor) {
  Context context;
  const std::vector<float> src = {1, 2, 3};
  const std::vector<float> weights = {1, 0, 0, 0, 10, 100};
  std::vector<float> dst(2);
  ASSERT_OK(Matmul(context, {src, {1, 3}},
                   {weights, {3, 2}, Layout::Transposed()}, {dst, {1, 2}}));
  EXPECT_EQ(dst, (std::vector<float>{1, 320}));
}

TEST(Matmul, SummingOverNothingGivesZerosOrTheBias) {
  Context context;
  const std::vector<float> none;
  const std::vector<float> bias = {-1, 2};
  std::vector<float> dst(4, 9);
  ASSERT_OK(Matmul(context, {none, {2, 0}}, {none, {0, 2}}, {dst, {2, 2}}));
  EXPECT_EQ(dst, (std::vector<float>{0, 0, 0, 0}));
  ASSERT_OK(Matmul(context, {none, {2, 0}}, {none, {0, 2}}, {dst, {2, 2}},
                   {.bias = {bias, {2}}, .post_ops = {Algorithm::kRelu}}));
  EXPECT_EQ(dst, (std::vector<float>{0, 2, 0, 2}));
  ASSERT_OK(InnerProduct(context, {none, {2, 0}}, {none, {2, 0}}, {dst, {2, 2}},
                         {.bias = {bias, {2}}}));
  EXPECT_EQ(dst, (std::vector<float>{-1, 2, -1, 2}));
}

TEST(Matmul, AnEmptyResultNeedsNoBuffer) {
  Context context;
  std::vector<float> none;
  const std::vector<float> weights(6);
  EXPECT_OK(Matmul(context, {none, {0, 3}}, {weights, {3, 2}}, {none, {0, 2}}));
  EXPECT_OK(
      Matmul(context, {none, {0, 4, 3}}, {weights, {3, 2}}, {none, {0, 4, 2}}));
  EXPECT_OK(Softmax(context, {none, {3, 0}}, {none, {3, 0}}));
  EXPECT_OK(Reorder(context, {none, {0}}, {none, {0}}));
}

TEST(InnerProduct, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    Shape shape = random.Sizes(random.Between(2, 5), 1, 3);
    shape[1] = random.Between(1, 20);
    Sample& src = random.Input(shape);
    shape[0] = random.Between(1, 20);
    Sample& weights = random.Input(shape);
    Array expected = reference::InnerProduct(src.Read(), weights.Read());
    Sample& dst = random.Output(expected.shape);
    const Fused fused = random.AnyPostOps(expected.shape);
    LinearOptions options = {.post_ops = fused.post_ops};
    if (random.Chance(0.5)) {
      Sample& bias = random.Input(Shape{shape[0]});
      options.bias = bias.tensor();
      expected = reference::AddChannelBias(expected, bias.Read());
    }
    expected = fused.Apply(expected, dst.Read());
    ASSERT_OK(InnerProduct(context, src, weights, dst, options));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

}  // namespace
}  // namespace primcache::test::linear_test
