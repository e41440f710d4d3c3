#include <algorithm>
#include <cmath>
#include <vector>

#include "primcache/execute.h"
#include "primcache/primcache.h"
#include "primcache/warm_up.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::image_test {
namespace {

using enum Algorithm;

const Options kShared = {.shapes = Shapes::kShared};

Layout ChannelsLast(const Shape& shape) {
  return Layout::Tag(shape.size() == 3   ? "acb"
                     : shape.size() == 4 ? "acdb"
                                         : "acdeb");
}

Sample& Image(Sampler& random, const Array& values, bool input) {
  return random.Plain(values, DataType::kF32,
                      random.Chance(0.5) ? ChannelsLast(values.shape)
                      : random.Chance(0.6)
                          ? Layout()
                          : random.AnyLayout(values.shape, input));
}

void Try(Sampler& random, Context& context, const Shape& image,
         const Shape& filter, const reference::Window& window, int64_t groups,
         bool transposed) {
  Sample& src = Image(random, random.Values(image), true);
  const double size = 1 / std::sqrt(Array(filter).values.size() / filter[0]);
  Sample& weights =
      random.Plain(random.Values(filter, -size, size), DataType::kF32,
                   random.Chance(0.5) ? Layout() : ChannelsLast(filter));
  Sample& bias = random.Plain(Shape{filter[0]});
  Array expected =
      (transposed ? reference::Deconvolution : reference::Convolution)(
          src.Read(), weights.Read(), window, groups);
  Sample& dst = Image(random, random.Values(expected.shape), false);
  ConvolutionOptions options = {.strides = window.strides,
                                .dilations = window.dilations,
                                .pad_begin = window.pad_begin,
                                .pad_end = window.pad_end,
                                .groups = groups};
  if (random.Chance(0.7)) {
    options.bias = bias.tensor();
    expected = reference::AddChannelBias(expected, bias.Read());
  }
  if (random.Chance(0.4)) {
    options.post_ops.push_back(PostOp(kClip, -0.5F, 0.5F));
    expected = reference::Map(
        expected, [](double x) { return std::clamp(x, -0.5, 0.5); });
  }
  const Fused fused = random.AnyPostOps(expected.shape);
  options.post_ops.insert(options.post_ops.end(), fused.post_ops.begin(),
                          fused.post_ops.end());
  expected = fused.Apply(expected, dst.Read());
  const ConstTensor given = weights.tensor();
  const Weights registered =
      random.Chance(0.3) ? Weights::HandOver(given, std::make_shared<int>())
                         : Weights(given);
  ASSERT_OK((transposed ? Deconvolution : Convolution)(
      context, src, random.Chance(0.8) ? registered : given, dst, options));
  EXPECT_TRUE(dst.Matches(expected, 5e-5));
  // Values that were handed over must come back from the copy that was kept.
  Sample& read =
      random.Plain(Array(filter), DataType::kF32, given.desc().layout);
  ASSERT_OK(registered.Read(read));
  EXPECT_TRUE(read.Matches(weights.Read(), 0));
}

// The other searches have images that fit in one block or tile.
TEST(Images, AgreeWithPlainLoopsOverSeveralBlocks) {
  Context context(kShared);
  ForEachSeed(120, [&](Sampler& random, Context&) {
    const int64_t spatial = random.Pick({1, 2, 2, 2});
    const bool transposed = random.Chance(0.3);
    const int64_t groups = random.Pick({1, 1, 1, 3, 19, 40});
    const Shape channels =
        groups > 3 ? Shape{1, 1} : random.Sizes(2, 1, 20 / groups);
    const reference::Window window = {
        random.Sizes(spatial, 1, random.Pick({1, 2, 4})),
        random.Sizes(spatial, 1, random.Pick({1, 1, 3})),
        random.Sizes(spatial, 0, 3), random.Sizes(spatial, 0, 3)};
    Shape image = {random.Between(1, 2), groups * channels[1]};
    Shape filter = {groups * channels[0], channels[1]};
    for (int i = 0; i < spatial; ++i) {
      filter.push_back(random.Pick({1, 2, 3, 3, 5, 7}));
      image.push_back(
          (transposed ? 6 : (filter.back() - 1) * window.dilations[i]) +
          random.Between(1, spatial == 1 ? 900
                            : transposed ? 8
                                         : 30));
    }
    Try(random, context, image, filter, window, groups, transposed);
  });
}

// With few pixels, threads share out the panels.
TEST(Images, AgreeWithPlainLoopsOverSeveralPanels) {
  Context context(kShared);
  ForEachSeed(40, [&](Sampler& random, Context&) {
    const int64_t inputs = random.Between(1, 24);
    const Shape taps = random.Sizes(2, 1, random.Pick({1, 3}));
    const Shape size = random.Sizes(2, 3, random.Pick({4, 14}));
    Try(random, context, {random.Between(1, 2), inputs, size[0], size[1]},
        {random.Between(17, 170), inputs, taps[0], taps[1]},
        {random.Sizes(2, 1, 2),
         {1, 1},
         random.Sizes(2, 0, 1),
         random.Sizes(2, 0, 1)},
        1, random.Chance(0.2));
  });
}

// A window of up to `most_taps` over an image whose last dim has about `width`.
void TryAnyWindow(Sampler& random, Context& context, int64_t groups,
                  const Shape& channels, int64_t most_taps, int64_t width) {
  const int64_t spatial = random.Pick({1, 2, 2, 3});
  const bool transposed = random.Chance(0.4);
  const reference::Window window = {
      random.Sizes(spatial, 1, random.Pick({1, 2, 3})),
      random.Sizes(spatial, 1, random.Pick({1, 1, 2})),
      random.Sizes(spatial, 0, 2), random.Sizes(spatial, 0, 2)};
  Shape image = {random.Between(1, 2), groups * channels[1]};
  Shape filter = {groups * channels[0], channels[1]};
  for (int i = 0; i < spatial; ++i) {
    const bool last = i + 1 == spatial;
    filter.push_back(random.Chance(0.4) && last
                         ? 3
                         : random.Between(1, last ? most_taps : 5 - spatial));
    image.push_back(
        (transposed ? 4 : (filter.back() - 1) * window.dilations[i]) +
        random.Between(
            1, last ? width / (transposed ? window.strides[i] * spatial : 1) + 1
                    : 4 - spatial));
  }
  Try(random, context, image, filter, window, groups, transposed);
}

TEST(Images, AgreeWithPlainLoopsInGroupsOfAnyWidth) {
  Context context(kShared);
  ForEachSeed(80, [&](Sampler& random, Context&) {
    const int64_t inputs = random.Pick({1, 2, 3, 4, 8, 15, 16, 33});
    const int64_t outputs =
        random.Chance(0.4) ? inputs : random.Pick({1, 2, 3, 7, 9, 16});
    TryAnyWindow(random, context,
                 random.Between(2, 2 + 50 / (inputs + outputs)),
                 {outputs, inputs}, 4, inputs * outputs > 50 ? 6 : 24);
  });
}

TEST(Images, AgreeWithPlainLoopsToFewChannels) {
  Context context(kShared);
  ForEachSeed(80, [&](Sampler& random, Context&) {
    const int64_t inputs = random.Pick({1, 1, 2, 3, 8, 16, 21, 40});
    TryAnyWindow(random, context, random.Pick({1, 1, 1, 2, 3}),
                 {random.Pick({1, 1, 2, 3, 4, 7}), inputs}, 7,
                 inputs > 3 ? 30 : random.Pick({40, 150}));
  });
}

TEST(Images, AgreeWithPlainLoopsFromFewPlanesToMany) {
  Context context(kShared);
  ForEachSeed(60, [&](Sampler& random, Context&) {
    TryAnyWindow(random, context, random.Pick({1, 1, 3}),
                 {random.Between(4, 14), random.Between(1, 4)}, 4, 130);
  });
}

// The product loop adds it, and joins a last panel of one vector to the one
// before.
TEST(Images, AgreeWithPlainLoopsWithAResidualThatLiesAsTheResultDoes) {
  Context context(kShared);
  ForEachSeed(30, [&](Sampler& random, Context&) {
    const int64_t groups = random.Pick({1, 1, 2});
    const int64_t inputs = random.Pick({17, 20, 1700});
    const int64_t taps = inputs > 20 ? 1 : random.Between(1, 2);
    const auto image = [&](const Shape& shape) -> Sample& {
      return random.Plain(random.Values(shape), DataType::kF32,
                          ChannelsLast(shape));
    };
    Sample& src = image({1, groups * inputs, 2, random.Between(2, 7)});
    Sample& weights = random.Plain(random.Values(
        {groups * random.Between(9, 75), inputs, taps, taps}, -0.1, 0.1));
    const Array sums =
        reference::Convolution(src.Read(), weights.Read(),
                               {{1, 1}, {1, 1}, {0, taps - 1}, {0, 0}}, groups);
    Sample& residual = image(sums.shape);
    Sample& dst = image(sums.shape);
    ASSERT_OK(
        Convolution(context, src, Weights(weights.tensor()), dst,
                    {.pad_begin = {0, taps - 1},
                     .pad_end = {0, 0},
                     .groups = groups,
                     .post_ops = {PostOp(kAdd, residual.tensor()), kRelu}}));
    EXPECT_TRUE(dst.Matches(
        reference::Map(reference::Binary(kAdd, sums, residual.Read()),
                       [](double x) { return std::max(x, 0.0); }),
        5e-5));
  });
}

TEST(Images, AgreeWithPlainLoopsWhereNoTapReachesALine) {
  Context context(kShared);
  ForEachSeed(8, [&](Sampler& random, Context&) {
    Try(random, context, {1, 20, 3, 4}, {random.Between(1, 5), 20, 1, 4},
        {{2, 4}, {1, 1}, {0, 0}, {0, 0}}, 1, true);
  });
}

// As an inverse STFT is.
TEST(Images, AgreeWithPlainLoopsWhenTransposedByLongStrides) {
  Context context(kShared);
  ForEachSeed(40, [&](Sampler& random, Context&) {
    const int64_t stride = random.Pick({4, 5, 8, 32, 130, 1030});
    const int64_t taps = random.Chance(0.5)
                             ? stride * random.Between(1, 3)
                             : random.Between(stride / 2, 3 * stride);
    const Shape channels = stride > 100 ? Shape{random.Between(1, 5), 2}
                                        : Shape{random.Pick({1, 2, 9, 31}),
                                                random.Pick({1, 3, 18})};
    Try(random, context,
        {random.Between(1, 2), channels[1],
         random.Between(1, 2 + 100 / stride)},
        {channels[0], channels[1], taps},
        {{stride},
         {1},
         random.Sizes(1, 0, (taps - 1) / 2),
         random.Sizes(1, 0, (taps - 1) / 2)},
        1, true);
  });
}

TEST(Images, AgreeWithPlainLoopsWhenPooledInFewChannels) {
  Context context(kShared);
  ForEachSeed(60, [&](Sampler& random, Context&) {
    const int64_t spatial = random.Between(1, 3);
    const Shape kernel = random.Sizes(
        spatial, 1, random.Pick({2, 3, 9 / static_cast<int>(spatial)}));
    reference::Window window = {
        random.Sizes(spatial, 1, random.Pick({1, 2, 4})),
        random.Sizes(spatial, 1, random.Pick({1, 1, 2})),
        {},
        {}};
    Shape image = {random.Between(1, 2), random.Pick({1, 1, 2, 3, 7})};
    for (int i = 0; i < spatial; ++i) {
      window.pad_begin.push_back(random.Between(0, kernel[i] - 1));
      window.pad_end.push_back(random.Between(0, kernel[i] - 1));
      image.push_back(kernel[i] * window.dilations[i] +
                      random.Between(0, i + 1 < spatial ? 30 / spatial / spatial
                                        : spatial == 1  ? 9000 / image[1]
                                                        : 90));
    }
    const Algorithm algorithm =
        random.Pick({kMaxPool, kAveragePool, kAveragePoolWithPadding});
    Sample& src = Image(random, random.Values(image), true);
    const Array pooled =
        reference::Pooling(algorithm, src.Read(), kernel, window);
    Sample& dst = Image(random, random.Values(pooled.shape), false);
    const Fused fused = random.AnyPostOps(pooled.shape, /*accumulate=*/false);
    const Array expected = fused.Apply(pooled, dst.Read());
    ASSERT_OK(Pooling(context, src, dst,
                      {algorithm, kernel, window.strides, window.dilations,
                       window.pad_begin, window.pad_end, fused.post_ops}));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(NarrowLayers, CompileNothing) {
  Context context(kShared);
  if (context.device().kind() != DeviceKind::kCpu) GTEST_SKIP();
  for (const char* op :
       {"convolution src=f32:1x128x9x9:acdb weights=f32:128x4x3x3:registered "
        "dst=f32:1x128x7x7:acdb groups=32",
        "convolution src=f32:1x64x9x9:acdb weights=f32:64x32x3x3:registered "
        "dst=f32:1x64x7x7:acdb groups=2",
        "convolution src=f32:1x32x9x9:acdb weights=f32:64x1x3x3:registered "
        "dst=f32:1x64x7x7:acdb groups=32",
        "deconvolution src=f32:1x64x9x9:acdb weights=f32:64x1x4x4:registered "
        "dst=f32:1x64x20x20:acdb groups=64 strides=2x2",
        "deconvolution src=f32:1x514x3 weights=f32:1x514x4096:registered "
        "dst=f32:1x1x8192 strides=2048",
        "matmul src=f32:9x64 weights=f32:64x2:registered dst=f32:9x2"}) {
    const auto description = Describe(context, *ParseSignature(op));
    ASSERT_OK(description.status()) << op;
    EXPECT_EQ(description->why_not_shared, "") << op;
    EXPECT_TRUE(description->pieces.empty()) << op;
  }
}

TEST(LinearLayers, AgreeWithPlainLoopsToFewOutputs) {
  Context context(kShared);
  ForEachSeed(40, [&](Sampler& random, Context&) {
    const int64_t inputs = random.Between(1, 200);
    Sample& src = random.Input({random.Between(1, 110), inputs});
    Sample& weights =
        random.Plain(random.Values({inputs, random.Between(1, 8)}, -0.2, 0.2));
    const Array product = reference::Matmul(src.Read(), weights.Read());
    Sample& bias = random.Plain(Shape{product.shape[1]});
    Sample& dst = random.Output(product.shape);
    const Fused fused = random.AnyPostOps(product.shape);
    const Array expected = fused.Apply(
        reference::AddChannelBias(product, bias.Read()), dst.Read());
    ASSERT_OK(Matmul(context, src, Weights(weights.tensor()), dst,
                     {.bias = bias.tensor(), .post_ops = fused.post_ops}));
    EXPECT_TRUE(dst.Matches(expected));
  });
}

TEST(LinearLayers, PackSquareWeightsForEachWayRound) {
  Context context(kShared);
  Sampler random(0);
  Sample& src = random.Plain({3, 32});
  Sample& values = random.Plain({32, 32});
  Sample& dst = random.Plain({3, 32});
  const Weights weights(values.tensor());
  ASSERT_OK(Matmul(context, src, weights, dst));
  EXPECT_TRUE(dst.Matches(reference::Matmul(src.Read(), values.Read())));
  ASSERT_OK(InnerProduct(context, src, weights, dst));
  EXPECT_TRUE(dst.Matches(reference::InnerProduct(src.Read(), values.Read())));
}

TEST(Winograd, HoldsLittleMoreThanTheWeights) {
  Context context(kShared);
  if (context.device().kind() != DeviceKind::kCpu) GTEST_SKIP();
  Sampler random(0);
  Sample& values = random.Plain({64, 64, 3, 3});
  const Weights weights(values.tensor());
  for (int64_t size : {4, 30}) {
    std::vector<float> src(64 * size * size, 1);
    std::vector<float> dst = src;
    ASSERT_OK(Convolution(context, {src, {1, 64, size, size}}, weights,
                          {dst, {1, 64, size, size}}, {.pad_begin = {1}}));
  }
  EXPECT_LT(context.GetStats().weights.bytes,
            1.1 * 64 * 64 * 9 * sizeof(float));
}

TEST(Winograd, AgreesWithPlainLoops) {
  Context context(kShared);
  ForEachSeed(60, [&](Sampler& random, Context&) {
    const bool wide = random.Chance(0.05);
    const Shape channels = wide ? random.Sizes(2, random.Pick({86, 257}), 270)
                                : random.Sizes(2, 16, 35);
    const Shape size =
        random.Sizes(2, wide ? 6 : 3, wide ? 7 : random.Pick({12, 36}));
    Try(random, context, {random.Between(1, 2), channels[1], size[0], size[1]},
        {channels[0], channels[1], 3, 3},
        {{1, 1},
         random.Sizes(2, 1,
                      size[0] > 9 && size[1] > 9 && random.Chance(0.3) ? 4 : 1),
         random.Sizes(2, 0, 3),
         random.Sizes(2, 0, 3)},
        1, false);
  });
}

// With holes, spikes, and patches that are far larger or smaller than the rest.
Array Blotched(Sampler& random, const Shape& shape) {
  Array image = random.Values(shape, random.Pick({-1, 0}), 1);
  for (int64_t blots = random.Between(1, 6); blots > 0; --blots) {
    const double factor =
        random.Pick({0.0, 0.0, 1e-6, 1e-2, 30.0, 1e2, 1e3, -1e4, 1e6});
    const Shape reach = random.Sizes(2, 1, random.Pick({1, 1, 4, 12}));
    const Index corner = {random.Between(1 - reach[0], shape[2] - 1),
                          random.Between(1 - reach[1], shape[3] - 1)};
    const int64_t channel =
        random.Chance(0.3) ? random.Between(0, shape[1] - 1) : -1;
    const bool spike = random.Chance(0.2);
    ForEachIndex(shape, [&](const Index& at) {
      if ((channel >= 0 && at[1] != channel) || at[2] < corner[0] ||
          at[2] >= corner[0] + reach[0] || at[3] < corner[1] ||
          at[3] >= corner[1] + reach[1])
        return;
      image[at] =
          spike ? factor * 1e14 : std::clamp(image[at] * factor, -1e25, 1e25);
    });
  }
  return image;
}

// Mostly ordinary, or else a mask's, a causal or a channel-picking one.
Array AnyFilter(Sampler& random, const Shape& shape) {
  const int64_t sort = random.Between(0, 9);
  Array filter = random.Values(shape, sort == 0 ? 0 : -1, 1);
  ForEachIndex(shape, [&](const Index& at) {
    if ((sort == 1 && at[3] == 2) || (sort == 2 && at[0] != at[1]))
      filter[at] = 0;
    if (sort == 3 && at[0] == 5) filter[at] = 1;
  });
  return filter;
}

void TryWithinOwnTerms(Sampler& random, Context& context, const Shape& image,
                       const Shape& filter, const reference::Window& window) {
  random.spoils = false;
  Sample& src = Image(random, Blotched(random, image), true);
  Sample& weights = random.Plain(AnyFilter(random, filter));
  const Array expected =
      reference::Convolution(src.Read(), weights.Read(), window, 1);
  const Array terms =
      reference::Convolution(reference::Map(src.Read(), fabsl),
                             reference::Map(weights.Read(), fabsl), window, 1);
  Sample& dst = Image(random, random.Values(expected.shape), false);
  ASSERT_OK(Convolution(context, src, Weights(weights.tensor()), dst,
                        {.dilations = window.dilations,
                         .pad_begin = window.pad_begin,
                         .pad_end = window.pad_end}));
  const Array got = dst.Read();
  for (size_t i = 0; i < got.values.size(); ++i)
    ASSERT_LE(std::abs(got.values[i] - expected.values[i]),
              1e-3 * terms.values[i] + 1e-37)
        << i;
}

TEST(Winograd, AgreesWithinEachResultsOwnTerms) {
  Context context(kShared);
  int seed = 0;
  ForEachSeed(100, [&](Sampler& random, Context&) {
    const bool wide = seed++ % 50 == 49;
    const Shape channels = wide ? Shape{257, 257} : random.Sizes(2, 16, 20);
    const Shape size = wide ? Shape{5, 7} : random.Sizes(2, 8, 18);
    TryWithinOwnTerms(
        random, context, {1, channels[1], size[0], size[1]},
        {channels[0], channels[1], 3, 3},
        {{1, 1}, {1, 1}, random.Sizes(2, 0, 1), random.Sizes(2, 0, 1)});
  });
}

TEST(Winograd, AgreesWithinEachResultsOwnTermsAlongOneAxis) {
  Context context(kShared);
  ForEachSeed(50, [&](Sampler& random, Context&) {
    const int64_t taps = random.Pick({3, 3, 4, 5, 5, 6, 7, 9, 11});
    const int64_t dilation = random.Pick({1, 1, 2, 5});
    const int64_t reach = (taps - 1) * dilation;
    const Shape channels = random.Sizes(2, 32, 40);
    TryWithinOwnTerms(random, context,
                      {1, channels[1], 1, reach + random.Between(80, 160)},
                      {channels[0], channels[1], 1, taps},
                      {{1, 1},
                       {1, dilation},
                       {0, random.Between(0, reach)},
                       {0, random.Between(0, reach)}});
  });
}

// In a sequence, and across or down an image.
TEST(Winograd, AgreesWithPlainLoopsAlongOneAxis) {
  Context context(kShared);
  ForEachSeed(70, [&](Sampler& random, Context&) {
    const bool wide = random.Chance(0.04);
    const int64_t taps = random.Between(2, wide ? 8 : 16);
    const int64_t dilation = random.Pick({1, 1, 1, 2, 3, 5, 12});
    const int64_t reach = (taps - 1) * dilation;
    const int64_t length = random.Between(
        0,
        wide ? 90 : random.Pick({20, 150, 150, 3000 / static_cast<int>(taps)}));
    const int64_t before =
        random.Pick({reach, reach / 2, random.Between(0, reach + 3)});
    const int64_t after =
        std::max(random.Pick({reach - before, random.Between(0, reach)}),
                 std::max<int64_t>(reach + 1 - length - before, 0));
    const Shape channels =
        wide ? random.Sizes(2, 65, 280) : random.Sizes(2, 16, 40);
    Shape image = {random.Between(1, 2), channels[1], length};
    Shape filter = {channels[0], channels[1], taps};
    reference::Window window = {{1}, {dilation}, {before}, {after}};
    if (!wide && length <= 150 && random.Chance(0.5)) {
      const int64_t at = random.Between(0, 1);
      image.insert(image.begin() + 2 + at, random.Between(1, 3));
      filter.insert(filter.begin() + 2 + at, 1);
      for (Shape* each : {&window.strides, &window.dilations})
        each->insert(each->begin() + at, 1);
      for (Shape* each : {&window.pad_begin, &window.pad_end})
        each->insert(each->begin() + at, random.Between(0, 1));
    }
    Try(random, context, image, filter, window, 1, false);
  });
}

TEST(Winograd, TakesLongFiltersAlongOneAxisUnlessStrict) {
  Context context(kShared);
  if (context.device().kind() != DeviceKind::kCpu) GTEST_SKIP();
  for (const std::string op :
       {"convolution src=f32:1x64x502:acb weights=f32:64x64x3:registered "
        "dst=f32:1x64x500:acb",
        "convolution src=f32:1x64x550 weights=f32:64x64x11:registered "
        "dst=f32:1x64x500 dilations=5",
        "convolution src=f32:1x64x26x20:acdb weights=f32:64x64x7x1:registered "
        "dst=f32:1x64x20x20:acdb"}) {
    EXPECT_EQ(Describe(context, *ParseSignature(op))->strategy, "winograd");
    EXPECT_EQ(Describe(context, *ParseSignature(op + " math=strict"))->strategy,
              "pixel_products");
  }
}

TEST(Winograd, LeavesFiltersOfOneSignToCountExactly) {
  Context context;
  std::vector<float> mask(size_t{32} * 16 * 16, 1);
  for (size_t i = 0; i < mask.size(); i += 7) mask[i] = 0;
  const std::vector<float> ones(size_t{32} * 32 * 9, 1);
  std::vector<float> counts(mask.size());
  ASSERT_OK(Convolution(context, {mask, {1, 32, 16, 16}},
                        Weights({ones, {32, 32, 3, 3}}),
                        {counts, {1, 32, 16, 16}}, {.pad_begin = {1}}));
  for (float count : counts) ASSERT_EQ(count, std::round(count));
}

TEST(Images, AgreeWithPlainLoopsWhenEmpty) {
  ForEachSeed(40, [&](Sampler& random, Context& context) {
    const int64_t groups = random.Pick({1, 2, 16});
    const int64_t channels = groups == 16 ? 1 : random.Pick({1, 16});
    Shape image = {1, groups * channels, 5, 5};
    image[random.Between(2, 3)] = 0;
    Try(random, context, image, {groups * channels, channels, 3, 3},
        {random.Sizes(2, 1, 2), {1, 1}, {2, 2}, {2, 2}}, groups, false);
  });
}

TEST(Winograd, StaysNearTheLargestResult) {
  Context context(kShared);
  Sampler random(1);
  for (int64_t channels : {64, 272}) {
    // After a ReLU, as images in a network are.
    Sample& src = random.Plain(random.Values({1, channels, 8, 8}, 0, 1));
    Sample& weights = random.Plain({channels, channels, 3, 3});
    Sample& dst = random.Plain({1, channels, 6, 6});
    ASSERT_OK(Convolution(context, src, Weights(weights.tensor()), dst));
    const Array expected = reference::Convolution(
        src.Read(), weights.Read(), {{1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1);
    const Array errors = reference::Binary(kSub, dst.Read(), expected);
    const auto largest = [](const Array& all) {
      return std::abs(std::ranges::max(all.values, {}, fabsl));
    };
    EXPECT_LT(largest(errors), 1e-5 * largest(expected));
  }
}

TEST(Winograd, IsNeverStrictOrExact) {
  const auto strategy = [](Shapes shapes, const std::string& more) {
    Context context({.shapes = shapes});
    return Describe(context,
                    *ParseSignature("convolution src=f32:1x32x20x20:acdb "
                                    "weights=f32:32x32x3x3:registered "
                                    "dst=f32:1x32x18x18:acdb" +
                                    more))
        ->strategy;
  };
  if (Context().device().kind() != DeviceKind::kCpu) GTEST_SKIP();
  EXPECT_EQ(strategy(Shapes::kShared, ""), "winograd");
  EXPECT_EQ(strategy(Shapes::kAdaptive, ""), "winograd");
  EXPECT_EQ(strategy(Shapes::kShared, " math=strict"), "pixel_products");
  EXPECT_EQ(strategy(Shapes::kExact, ""), "direct");
}

// One of each op that an image network has.
class Network {
 public:
  void Run(Context& context, int64_t batch, int64_t height, int64_t width) {
    std::vector<float> a(batch * 16 * 4 * height * width, 1);
    std::vector<float> b = a;
    const auto image = [&](std::vector<float>& data, int64_t channels = 16,
                           int64_t zoom = 1) {
      return Tensor(data, {batch, channels, zoom * height, zoom * width},
                    Layout::ChannelsLast());
    };
    const Tensor x = image(a);
    const Tensor y = image(b);
    const ConstTensor channels(values_, {16});
    EXPECT_OK(Convolution(context, x, weights[0], y,
                          {.pad_begin = {1}, .post_ops = {kRelu}}));
    EXPECT_OK(Convolution(context, x, weights[1], y,
                          {.bias = channels, .post_ops = {{kAdd, x}}}));
    EXPECT_OK(Convolution(context, x, weights[2], y,
                          {.pad_begin = {2}, .groups = 16}));
    EXPECT_OK(Convolution(context, x, weights[3], y,
                          {.dilations = {2}, .pad_begin = {2}, .groups = 2}));
    EXPECT_OK(Deconvolution(context, x, weights[4], image(b, 16, 2),
                            {.strides = {2}}));
    EXPECT_OK(Pooling(context, x, y, {.kernel = {3}, .pad_begin = {1}}));
    EXPECT_OK(Resampling(context, kInterpolate, x, image(b, 16, 2)));
    EXPECT_OK(Concat(context, std::vector<ConstTensor>{x, x}, image(b, 32), 1));
    EXPECT_OK(Reduction(context, kReduceMean, x, {b, {batch, 16, 1, 1}}));
    EXPECT_OK(Binary(context, kMul, x, {values_, {1, 16, 1, 1}}, y));
    EXPECT_OK(BatchNormalization(context, x, y,
                                 {.mean = channels, .variance = channels}));
    EXPECT_OK(GroupNormalization(context, x, y, {.groups = 4}));
    EXPECT_OK(Rnn(context, kLstm, {a, {width, 1, 4}}, weights[5], weights[5],
                  {b, {width, 1, 8}},
                  {.direction = Direction::kBothConcatenated}));
  }

 private:
  std::vector<float> values_ = std::vector<float>(4096, 0.01F);

 public:
  std::vector<Weights> weights = {
      Weights({values_, {16, 16, 3, 3}}), Weights({values_, {16, 16, 1, 1}}),
      Weights({values_, {16, 1, 5, 5}}),  Weights({values_, {16, 8, 3, 3}}),
      Weights({values_, {16, 16, 2, 2}}), Weights({values_, {1, 2, 4, 4, 4}})};
};

TEST(Images, AreWarmedForEverySizeByAManifestOfOne) {
  Network network;
  Context first(kShared);
  if (first.device().asynchronous()) GTEST_SKIP();
  network.Run(first, 1, 9, 9);
  Context second(kShared);
  const WarmProgress progress =
      *WarmUp(second, Manifest::Of(first), {.weights = network.weights}).Wait();
  EXPECT_EQ(progress.failed + progress.no_room, 0);
  const Stats warm = second.GetStats();
  EXPECT_LE(warm.ahead.compiles, 30);
  for (int64_t size = 2; size < 60; size += 3)
    network.Run(second, 1 + size % 2, size, 70 - size);
  EXPECT_EQ(second.GetStats().total.compiles, 0);
  EXPECT_EQ(second.GetStats().weights.packs, warm.weights.packs);
  EXPECT_TRUE(second.GetStats().shapes.unshared.empty());
}

TEST(TheDefault, GivesTheSameBitsFromOnePackedCopyOnEveryCall) {
  const Variable unset("PRIMCACHE_SHAPES", "");
  Context context;
  if (context.device().asynchronous()) GTEST_SKIP();
  Sampler random(0);
  Sample& src = random.Plain({1, 8, 24, 24});
  const Weights weights(random.Plain({8, 8, 3, 3}).tensor());
  std::vector<float> first;
  for (int call = 0; call < 1000; ++call) {
    const SessionScope scope(call % 3 - 1);
    std::vector<float> dst(size_t{8} * 11 * 11);
    ASSERT_OK(Convolution(context, src, weights, {dst, {1, 8, 11, 11}},
                          {.strides = {2}}));
    if (call == 0) first = dst;
    ASSERT_EQ(dst, first);
  }
  EXPECT_EQ(context.GetStats().weights.packs, 1);
  EXPECT_EQ(context.GetStats().total.compiles, 0);
}

TEST(Adaptive, KeepsWhatIsFaster) {
  Context context({.shapes = Shapes::kAdaptive});
  if (context.device().asynchronous()) GTEST_SKIP();
  std::vector<float> values(size_t{64} * 32 * 32);
  std::vector<float> results = values;
  const Weights weights({values, {64, 64, 3, 3}});
  for (int call = 0; call < 300; ++call)
    ASSERT_OK(Convolution(context, {values, {1, 64, 32, 32}}, weights,
                          {results, {1, 64, 32, 32}}, {.pad_begin = {1}}));
  EXPECT_EQ(context.GetStats().shapes.shared_plans, 1);
  EXPECT_EQ(context.GetStats().shapes.promotions, 0);
}

}  // namespace
}  // namespace primcache::test::image_test
