#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::convolution_test {
namespace {

void TryConvolution(Sampler& random, Context& context, bool transposed) {
  const int64_t spatial = random.Between(1, 3);
  const int64_t groups = random.Pick({1, 1, 1, 2, 8});
  const reference::Window window = {
      random.Sizes(spatial, 1, 2),
      random.Sizes(spatial, 1, random.Pick({1, 2})),
      random.Sizes(spatial, 0, 2), random.Sizes(spatial, 0, 2)};
  const Shape channels =
      random.Sizes(2, 1, groups == 8 ? random.Pick({1, 2}) : 17);
  Shape image = {random.Between(1, 2), groups * channels[1]};
  Shape filter = {groups * channels[0], channels[1]};
  for (int i = 0; i < spatial; ++i) {
    filter.push_back(random.Between(1, 3));
    image.push_back(
        (transposed ? 4 : (filter.back() - 1) * window.dilations[i]) +
        random.Between(1, 9 / spatial));
  }
  Sample& src = random.Input(image);
  Shape given = filter;
  if (groups > 1 ? random.Chance(0.7) : random.Chance(0.1)) {
    given[0] = channels[0];
    given.insert(given.begin(), groups);
  }
  Sample& weights =
      groups > 1 && given == filter ? random.Plain(given) : random.Input(given);
  Array flat = weights.Read();
  flat.shape = filter;
  Array expected =
      (transposed ? reference::Deconvolution : reference::Convolution)(
          src.Read(), flat, window, groups);
  Sample& dst = random.Output(expected.shape);
  const Fused fused = random.AnyPostOps(expected.shape);
  ConvolutionOptions options = {.strides = window.strides,
                                .dilations = window.dilations,
                                .pad_begin = window.pad_begin,
                                .pad_end = window.pad_end,
                                .groups = groups,
                                .post_ops = fused.post_ops};
  if (random.Chance(0.5)) {
    Sample& bias = random.Input(Shape{filter[0]});
    options.bias = bias.tensor();
    expected = reference::AddChannelBias(expected, bias.Read());
  }
  expected = fused.Apply(expected, dst.Read());
  const Weights registered(weights.tensor());
  ASSERT_OK((transposed ? Deconvolution : Convolution)(
      context, src,
      random.Chance(0.5) ? ConstTensor(registered) : weights.tensor(), dst,
      options));
  EXPECT_TRUE(dst.Matches(expected, 5e-5));
}

TEST(Convolution, AgreesWithPlainLoops) {
  ForEachSeed(300, [](Sampler& random, Context& context) {
    TryConvolution(random, context, false);
  });
}

TEST(Deconvolution, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    TryConvolution(random, context, true);
  });
}

TEST(Pooling, AgreesWithPlainLoops) {
  ForEachSeed(200, [](Sampler& random, Context& context) {
    using enum Algorithm;
    const int64_t spatial = random.Between(1, 3);
    const Shape kernel = random.Sizes(spatial, 1, 3);
    reference::Window window = {
        random.Sizes(spatial, 1, 2),
        random.Sizes(spatial, 1, random.Pick({1, 1, 2})),
        {},
        {}};
    Shape image = {random.Between(1, 2), random.Between(1, 17)};
    for (int i = 0; i < spatial; ++i) {
      window.pad_begin.push_back(random.Between(0, kernel[i] / 2));
      window.pad_end.push_back(random.Between(0, kernel[i] / 2));
      image.push_back((kernel[i] - 1) * window.dilations[i] +
                      random.Between(1, 9 / spatial));
    }
    const Algorithm algorithm =
        random.Pick({kMaxPool, kAveragePool, kAveragePoolWithPadding});
    Sample& src = random.Input(image);
    const Array pooled =
        reference::Pooling(algorithm, src.Read(), kernel, window);
    Sample& dst = random.Output(pooled.shape);
    const Fused fused = random.AnyPostOps(pooled.shape, false);
    ASSERT_OK(Pooling(context, src, dst,
                      {algorithm, kernel, window.strides, window.dilations,
                       window.pad_begin, window.pad_end, fused.post_ops}));
    EXPECT_TRUE(dst.Matches(fused.Apply(pooled, {})));
  });
}

// Before AVX2, oneDNN's depthwise kernel crashes on it.
TEST(KnownTrap, ADepthwiseConvolutionThatAddsToATailOfChannels) {
  Context context;
  Sample src(Array({1, 17, 3, 3}, 1), DataType::kF32, Layout::Tag("acdb"));
  Sample dst(Array({1, 17, 3, 3}, 1), DataType::kF32, Layout::Tag("acdb"));
  Sample weights(Array({17, 1, 1, 1}, 2));
  Sample bias(Array({17}, 4));
  ASSERT_OK(Convolution(context, src, weights, dst,
                        {.bias = bias.tensor(),
                         .groups = 17,
                         .post_ops = {Algorithm::kAccumulate}}));
  EXPECT_TRUE(dst.Matches(Array({1, 17, 3, 3}, 7)));
}

TEST(Deconvolution, AgreesWithItselfOnWeightsThatAreHandedOver) {
  Context context;
  const auto values = std::make_shared<std::vector<float>>(24 * 29 * 4, 1);
  Sample src(Array({4, 29, 10, 5}, 1));
  Sample dst(Array({4, 24, 11, 5}), DataType::kF32, Layout::Tag("acdb"));
  const ConvolutionOptions options = {.pad_begin = {0, 1}, .pad_end = {0}};
  ASSERT_OK(Deconvolution(context, src, Weights({*values, {24, 29, 2, 2}}), dst,
                          options));
  const Array expected = dst.Read();
  ASSERT_OK(Deconvolution(context, src,
                          Weights::HandOver({*values, {24, 29, 2, 2}}, values),
                          dst, options));
  EXPECT_TRUE(dst.Matches(expected));
}

TEST(Convolution, OverNoChannelsGivesTheBias) {
  Context context;
  const std::vector<float> none;
  const std::vector<float> bias = {3, 4};
  std::vector<float> dst(4, 9);
  ASSERT_OK(Convolution(context, {none, {1, 0, 4}}, {none, {2, 0, 3}},
                        {dst, {1, 2, 2}}, {.bias = {bias, {2}}}));
  EXPECT_EQ(dst, (std::vector<float>{3, 3, 4, 4}));
}

}  // namespace
}  // namespace primcache::test::convolution_test
