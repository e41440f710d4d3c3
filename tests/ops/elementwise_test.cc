#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::elementwise_test {
namespace {

TEST(Eltwise, EveryFunctionAgreesWithItsFormula) {
  int next = 0;
  ForEachSeed(300, [&](Sampler& random, Context& context) {
    using enum Algorithm;
    const auto algorithm =
        static_cast<Algorithm>(static_cast<int>(kAbs) + next++ % 20);
    const bool positive =
        algorithm == kLog || algorithm == kSqrt || algorithm == kPow;
    const PostOp function(algorithm, random.Real(0.2, 1), random.Real(1, 2));
    const Shape shape = random.Sizes(random.Between(1, 5), 1, 5);
    const Array values = random.Values(shape, positive ? 0.1 : -3, 3);
    const bool in_place = random.Chance(0.3);
    Sample& src = in_place ? random.Plain(values, DataType::kF32,
                                          random.AnyLayout(shape, false))
                           : random.Input(values);
    Sample& dst = in_place ? src : random.Output(shape);
    const Fused fused = random.AnyPostOps(shape, false);
    const Array expected =
        fused.Apply(Fused{{function}, {}}.Apply(src.Read(), {}), {});
    ASSERT_OK(Eltwise(context, src, dst, function, fused.post_ops));
    EXPECT_TRUE(dst.Matches(expected)) << Name(algorithm);
  });
}

TEST(Eltwise, AFunctionNamedAloneHasItsUsualParameters) {
  Context context;
  const std::vector<float> src = {-1.5, 1.5};
  std::vector<float> dst(2);
  ASSERT_OK(Eltwise(context, {src, {2}}, {dst, {2}}, Algorithm::kHardSwish));
  EXPECT_FLOAT_EQ(dst[0], -0.375);
  EXPECT_FLOAT_EQ(dst[1], 1.125);
  ASSERT_OK(Eltwise(context, {src, {2}}, {dst, {2}}, Algorithm::kSwish));
  EXPECT_NEAR(dst[1], 1.226362, 1e-5);
}

TEST(Softmax, AgreesWithPlainLoops) {
  ForEachSeed(200, [](Sampler& random, Context& context) {
    const int64_t rank = random.Between(1, 4);
    const Shape shape = random.Sizes(rank, 1, rank > 2 ? 6 : 20);
    const int axis = static_cast<int>(random.Between(0, rank - 1));
    const bool in_place = random.Chance(0.3);
    Sample& src = in_place ? random.Output(shape) : random.Input(shape);
    Sample& dst = in_place ? src : random.Output(shape);
    const Fused fused = random.AnyPostOps(shape, false);
    const SoftmaxOptions options = {
        .axis = random.Chance(0.5) ? axis : axis - rank,
        .log = random.Chance(0.5),
        .post_ops = fused.post_ops};
    const Array expected =
        fused.Apply(reference::Softmax(src.Read(), axis, options.log), {});
    ASSERT_OK(Softmax(context, src, dst, options));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Reorder, ConvertsLayoutsAndTypes) {
  ForEachSeed(400, [](Sampler& random, Context& context) {
    using enum DataType;
    const Shape shape =
        random.Sizes(random.Between(1, 5), 1, random.Pick({3, 9}));
    const DataType other =
        random.Pick({kF32, kF32, kF16, kBf16, kS32, kS8, kU8});
    const bool from_f32 = random.Chance(0.5);
    Sample& src =
        random.Input(random.Values(shape, -200, 200), from_f32 ? kF32 : other);
    Sample& dst = random.Output(shape, from_f32 ? other : kF32);
    Fused fused;
    if (random.Chance(0.2)) fused.post_ops = {{Algorithm::kAccumulate, 2}};
    const Array expected = fused.Apply(src.Read(), dst.Read());
    ASSERT_OK(Reorder(context, src, dst, {.post_ops = fused.post_ops}));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

}  // namespace
}  // namespace primcache::test::elementwise_test
