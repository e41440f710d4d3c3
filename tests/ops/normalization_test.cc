#include <cmath>

#include "oneapi/dnnl/dnnl_version.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::normalization_test {
namespace {

using Normalization = absl::Status (*)(Context&, const ConstTensor&,
                                       const Tensor&,
                                       const NormalizationOptions&);

// `set_of` gives an element's index into the statistics, which are `sets`.
void TryNormalization(Sampler& random, Context& context, Normalization op,
                      const Shape& shape, int channel_dim, const Shape& sets,
                      const std::function<Index(const Index&)>& set_of,
                      NormalizationOptions options) {
  const bool in_place = random.Chance(0.3);
  Sample& src = in_place ? random.Output(shape) : random.Input(shape);
  Sample& dst = in_place ? src : random.Output(shape);
  options.epsilon = random.Real(0.05, 0.5);
  const Array x = src.Read();
  Array y = reference::Normalize(x, set_of, options.epsilon, options.rms);
  const auto parameter = [&](ConstTensor& field, const Shape& sizes,
                             double least) {
    Sample& sample = random.Input(random.Values(sizes, least, 1));
    field = sample.tensor();
    return sample.Read();
  };
  if (!options.rms && random.Chance(0.4)) {
    const Array mean = parameter(options.mean, sets, -1);
    const Array variance = parameter(options.variance, sets, 0.1);
    y = Array::From(shape, [&](const Index& i) {
      return (x[i] - mean[set_of(i)]) /
             std::sqrt(variance[set_of(i)] + options.epsilon);
    });
  }
  const Shape channels = {shape[channel_dim]};
  const Array scale = random.Chance(0.6)
                          ? parameter(options.scale, channels, -1)
                          : Array(channels, 1);
  const Array shift = random.Chance(0.6)
                          ? parameter(options.shift, channels, -1)
                          : Array(channels, 0);
  y = Array::From(shape, [&](const Index& i) {
    return y[i] * scale.values[i[channel_dim]] + shift.values[i[channel_dim]];
  });
  Fused fused;
  if (op != BatchNormalization) {
    fused = random.AnyPostOps(shape, false);
  } else if (random.Chance(0.5)) {
    fused.post_ops = {Algorithm::kRelu};
  }
  options.post_ops = fused.post_ops;
  ASSERT_OK(op(context, src, dst, options));
  EXPECT_TRUE(dst.Matches(fused.Apply(y, {})));
}

TEST(BatchNormalization, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    Shape shape = random.Sizes(random.Between(2, 5), 1, 4);
    shape[1] = random.Between(1, 17);
    TryNormalization(random, context, BatchNormalization, shape, 1, {shape[1]},
                     [](const Index& i) { return Index{i[1]}; }, {});
  });
}

TEST(LayerNormalization, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    const Shape rows = random.Sizes(random.Between(1, 3), 1, 4);
    Shape shape = rows;
    shape.push_back(random.Between(1, 33));
    TryNormalization(
        random, context, LayerNormalization, shape,
        static_cast<int>(rows.size()), rows,
        [](const Index& i) { return Index(i.begin(), i.end() - 1); },
        {.rms = random.Chance(0.3) && DNNL_VERSION_MINOR >= 9});
  });
}

TEST(GroupNormalization, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    Shape shape = random.Sizes(random.Between(3, 5), 1, 4);
    const int64_t groups = random.Between(1, 4);
    const int64_t each = random.Pick({1, 2, 3, 8});
    shape[1] = groups * each;
    TryNormalization(random, context, GroupNormalization, shape, 1,
                     {shape[0], groups},
                     [&](const Index& i) { return Index{i[0], i[1] / each}; },
                     {.groups = groups});
  });
}

TEST(LayerNormalization, EpsilonIsPartOfTheKey) {
  Context context;
  const std::vector<float> src = {-3, 3};
  std::vector<float> dst(2);
  for (const auto& [epsilon, expected] :
       {std::pair(0.0F, 1.0), std::pair(16.0F, 0.6)}) {
    ASSERT_OK(LayerNormalization(context, {src, {2}}, {dst, {2}},
                                 {.epsilon = epsilon}));
    EXPECT_NEAR(dst[1], expected, 1e-6);
  }
  EXPECT_EQ(context.GetStats().total.misses, 2);
}

TEST(Lrn, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    const bool across = random.Chance(0.5);
    Shape shape = random.Sizes(random.Pick({3, 4, 4, 5}), 1, 5);
    shape[1] = random.Pick({1, 3, 8, 16, 17});
    const LrnOptions options = {
        across ? Algorithm::kAcrossChannels : Algorithm::kWithinChannel,
        random.Pick({1, 3, 5}), random.Real(0.1, 1), random.Pick({0.75F, 0.5F}),
        random.Real(1, 2)};
    Sample& src = random.Input(shape);
    Sample& dst = random.Output(shape);
    ASSERT_OK(Lrn(context, src, dst, options));
    EXPECT_TRUE(
        dst.Matches(reference::Lrn(src.Read(), across, options.size,
                                   options.alpha, options.beta, options.k)));
  });
}

}  // namespace
}  // namespace primcache::test::normalization_test
