#include <cmath>

#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::combining_test {
namespace {

Algorithm AnyOf(Sampler& random, Algorithm first, Algorithm last) {
  return static_cast<Algorithm>(
      random.Between(static_cast<int>(first), static_cast<int>(last)));
}

TEST(Binary, AgreesWithPlainLoops) {
  ForEachSeed(300, [](Sampler& random, Context& context) {
    const Algorithm algorithm =
        AnyOf(random, Algorithm::kAdd, Algorithm::kGreaterEqual);
    const Shape shape =
        random.Sizes(random.Between(1, 5), 1, random.Pick({3, 6}));
    // Few distinct values, so that some are equal.
    const auto values = [&](const Shape& sizes) {
      return reference::Map(random.Values(sizes, 1, 4),
                            [](double x) { return std::round(x) / 2; });
    };
    const bool in_place = random.Chance(0.2);
    Sample& first =
        in_place ? random.Plain(values(shape), DataType::kF32,
                                random.AnyLayout(shape, false))
                 : random.Input(values(
                       random.Chance(0.2) ? random.Narrowed(shape) : shape));
    Shape other = random.Narrowed(shape);
    if (random.Chance(0.2)) other.erase(other.begin(), other.end() - 1);
    Sample& second = random.Input(values(other));
    Array expected = reference::Binary(algorithm, first.Read(), second.Read());
    Sample& dst = in_place ? first : random.Output(expected.shape);
    const Fused fused = random.AnyPostOps(expected.shape, !in_place);
    expected = fused.Apply(expected, dst.Read());
    ASSERT_OK(Binary(context, algorithm, first, second, dst,
                     {.post_ops = fused.post_ops}));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Sum, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    const Shape shape = random.Sizes(random.Between(1, 4), 1, 6);
    Sample& dst = random.Output(shape);
    const bool scaled = random.Chance(0.6);
    std::vector<ConstTensor> sources;
    std::vector<float> scales;
    Array expected(shape);
    for (int64_t left = random.Between(1, 5); left > 0; --left) {
      Sample& src =
          sources.empty() && random.Chance(0.3) ? dst : random.Input(shape);
      sources.push_back(src.tensor());
      if (scaled) scales.push_back(random.Real(-2, 2));
      const Array values = src.Read();
      ForEachIndex(shape, [&](const Index& i) {
        expected[i] += values[i] * (scaled ? scales.back() : 1);
      });
    }
    ASSERT_OK(Sum(context, sources, dst, scales));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Concat, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    Shape shape = random.Sizes(random.Between(1, 4), 1, 4);
    const int axis = static_cast<int>(random.Between(0, std::ssize(shape) - 1));
    std::vector<ConstTensor> sources;
    std::vector<Array> values;
    for (int left = random.Pick({1, 2, 3, 3, 40}); left > 0; --left) {
      shape[axis] = random.Pick({0, 1, 3, 8});
      Sample& src = random.Input(shape);
      sources.push_back(src.tensor());
      values.push_back(src.Read());
    }
    const Array expected = reference::Concat(values, axis);
    Sample& dst = random.Output(expected.shape);
    ASSERT_OK(Concat(context, sources, dst, axis));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Reduction, AgreesWithPlainLoops) {
  ForEachSeed(250, [](Sampler& random, Context& context) {
    const Algorithm algorithm =
        AnyOf(random, Algorithm::kReduceMax, Algorithm::kReducePowerFloored);
    Shape shape = random.Sizes(random.Between(1, 4), 1, random.Pick({3, 9}));
    const Shape kept = random.Narrowed(shape);
    if (algorithm >= Algorithm::kReduceSum && kept[0] == 1 &&
        random.Chance(0.2))
      shape[0] = 0;
    Sample& src = random.Input(shape);
    Sample& dst = random.Output(kept);
    const Fused fused = random.AnyPostOps(kept);
    const ReductionOptions options = {random.Pick({1.0F, 2.0F, 2.5F}),
                                      random.Real(0.1, 1), fused.post_ops};
    const Array expected =
        fused.Apply(reference::Reduce(algorithm, src.Read(), kept, options.p,
                                      options.epsilon),
                    dst.Read());
    ASSERT_OK(Reduction(context, algorithm, src, dst, options));
    EXPECT_TRUE(dst.Matches(expected, 5e-5));
  });
}

TEST(Resampling, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    const Algorithm algorithm =
        AnyOf(random, Algorithm::kNearest, Algorithm::kInterpolate);
    Shape shape = random.Sizes(random.Between(3, 5), 1, 4);
    shape[1] = random.Between(1, 17);
    Shape resized = shape;
    for (size_t i = 2; i < shape.size(); ++i) resized[i] = random.Between(1, 7);
    Sample& src = random.Input(shape);
    Sample& dst = random.Output(resized);
    const Fused fused = random.AnyPostOps(resized);
    const Array expected = fused.Apply(
        reference::Resample(algorithm, src.Read(), resized), dst.Read());
    ASSERT_OK(Resampling(context, algorithm, src, dst, fused.post_ops));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(Prelu, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    const Shape shape =
        random.Sizes(random.Between(1, 5), 1, random.Pick({3, 6}));
    Sample& src = random.Input(shape);
    Sample& slope = random.Input(random.Narrowed(shape));
    Sample& dst = random.Output(shape);
    const Array x = src.Read();
    const Array a = slope.Read();
    ASSERT_OK(Prelu(context, src, slope, dst));
    EXPECT_TRUE(dst.Matches(Array::From(
        shape, [&](const Index& i) { return x[i] > 0 ? x[i] : a[i] * x[i]; })));
  });
}

TEST(Shuffle, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    Shape shape = random.Sizes(random.Between(1, 5), 1, 4);
    const int axis = static_cast<int>(random.Between(0, std::ssize(shape) - 1));
    const int64_t groups = random.Between(1, 4);
    shape[axis] *= groups;
    Sample& src = random.Input(shape);
    Sample& dst = random.Output(shape);
    ASSERT_OK(Shuffle(context, src, dst, groups, axis));
    EXPECT_TRUE(dst.Matches(reference::Shuffle(src.Read(), groups, axis)));
  });
}

}  // namespace
}  // namespace primcache::test::combining_test
