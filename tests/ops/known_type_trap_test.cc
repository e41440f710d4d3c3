// What oneDNN computes wrongly, or crashes on, in types other than f32.

#include <cmath>
#include <vector>

#include "primcache/primcache.h"
#include "support/must_run.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"
#include "support/trap.h"

namespace primcache::test::known_type_trap_test {
namespace {

using enum DataType;
using Floats = std::vector<float>;

TRAP_TEST(AnInt8DeconvolutionToOneChannelOrFromOnePixel) {
  const std::vector<uint8_t> src = {1, 2, 3, 10, 20, 30};
  const std::vector<int8_t> weights = {2, 4, 6, 8, 10, 12};
  Floats dst(3);
  ASSERT_OK(Deconvolution(context, {src, {1, 2, 3}}, {weights, {1, 2, 1}},
                          {dst, {1, 1, 3}}));
  EXPECT_EQ(dst, (Floats{42, 84, 126}));
  ASSERT_OK(Deconvolution(context, {src, {1, 2, 1}}, {weights, {3, 2, 1}},
                          {dst, {1, 3, 1}}));
  EXPECT_EQ(dst, (Floats{10, 22, 34}));
}

TRAP_TEST(AnInt8MatmulIntoOneColumnOfAMatrix) {
  const std::vector<uint8_t> src = {1, 2, 3};
  const std::vector<int8_t> two = {2};
  Floats dst(6, -1);
  ASSERT_OK(Matmul(context, {src, {3, 1}}, {two, {1, 1}},
                   {dst, {3, 1}, Layout::Strided({2, 1})}));
  EXPECT_EQ(dst, (Floats{2, -1, 4, -1, 6, -1}));
}

TRAP_TEST(AMaximumBelowWhatDstCanHold) {
  const Floats src = {-3, -2};
  std::vector<uint8_t> dst(1);
  const absl::Status status =
      Pooling(context, {src, {1, 1, 2}}, {dst, {1, 1, 1}},
              {.kernel = {2}, .post_ops = {Algorithm::kAbs}});
  if (status.ok()) {
    EXPECT_EQ(dst[0], 2);
  } else {
    EXPECT_FAILS(status, "has no kernel");
  }
}

Array Whole(Sampler& random, const Shape& shape, double least, double most,
            double step = 1) {
  return reference::Map(random.Values(shape, least, most),
                        [&](double x) { return step * std::round(x); });
}

TRAP_TEST(AnInt8ConvolutionOfOneChannelOrOnePixel) {
  Sampler random(0);
  for (const Shape& image :
       {Shape{1, 1, 28, 28}, Shape{1, 4, 1, 1}, Shape{2, 1, 1, 1}}) {
    for (DataType type : {kU8, kS8}) {
      Sample& src = random.Plain(Whole(random, image, 0, 9), type);
      Sample& weights =
          random.Plain(Whole(random, {32, image[1], 3, 3}, -9, 9, 2), kS8);
      const Array expected = reference::Convolution(
          src.Read(), weights.Read(), {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1);
      Sample& dst = random.Plain(Array(expected.shape), kS32);
      ASSERT_OK(Convolution(context, src, weights, dst, {.pad_begin = {1}}));
      EXPECT_TRUE(dst.Matches(expected));
    }
  }
}

TRAP_TEST(AnOddCountOf4BitWeights) {
  if (DNNL_VERSION_MINOR < 9) return;
  Sampler random(0);
  for (DataType type : {kU8, kF32}) {
    Sample& src = random.Plain(Array({1, 1}, 3), type);
    Sample& weights = random.Plain(Whole(random, {1, 5}, 1, 7), kS4);
    Sample& dst = random.Plain({1, 5});
    const absl::Status status = Matmul(context, src, weights, dst);
    if (!status.ok()) {
      EXPECT_TRUE(MayBeRefused(status));
      continue;
    }
    EXPECT_TRUE(dst.Matches(reference::Matmul(src.Read(), weights.Read())));
  }
}

TEST(Int8Matmul, TakesWeightsWithGapsOrRepeats) {
  Context context;
  Sampler random(0);
  for (const Dims& strides : {Dims{31, 0}, Dims{2, 40}}) {
    Sample& src = random.Plain(Whole(random, {7, 13}, -9, 9), kS8);
    Sample& weights = random.Plain(Whole(random, {13, 31}, -9, 9, 2), kS8,
                                   Layout::Strided(strides));
    const ConstTensor given = weights.tensor();
    const Weights registered(given);
    for (const ConstTensor& either : {given, ConstTensor(registered)}) {
      Sample& dst = random.Plain({7, 31});
      ASSERT_OK(Matmul(context, src, either, dst));
      EXPECT_TRUE(dst.Matches(reference::Matmul(src.Read(), weights.Read())));
    }
  }
}

// The limit that docs/ops.md states.
TEST(CompressedWeights, RunUnderAHalfFloatWhereThatComputes) {
  Context context;
  Sampler random(0);
  for (DataType type : {kBf16, kF16}) {
    Sample& src = random.Plain(Whole(random, {4, 32}, -3, 3), type);
    Sample& weights = random.Plain(Whole(random, {32, 16}, -3, 3), kS8);
    Sample& dst = random.Plain({4, 16});
    const absl::Status status = Matmul(context, src, weights, dst);
    if (!status.ok() && !ComputesIn(type)) {
      EXPECT_FAILS(status, "needs hardware support");
      continue;
    }
    ASSERT_OK(status);
    EXPECT_TRUE(dst.Matches(reference::Matmul(src.Read(), weights.Read())));
  }
}

TEST(NoKernel, BlamesTheHardwareOnlyForATypeThatItLacks) {
  Context context;
  Sampler random(0);
  const absl::Status status =
      InnerProduct(context, random.Plain(Array({1, 4}), kBf16),
                   random.Plain(Array({2, 4}), kS32), random.Plain({1, 2}));
  EXPECT_FAILS(status, "has no kernel");
  if (ComputesIn(kBf16)) {
    EXPECT_FALSE(FailsWith(status, {"hardware"}));
  }
}

TEST(CompressedWeights, TakeWideZeroPointsAnOddCountAndGaps) {
  Context context;
  Sampler random(0);
  const std::pair<Shape, Layout> cases[] = {
      {{32, 16}, {}}, {{1, 1}, {}}, {{17, 32}, Layout::Strided({1, 20})}};
  for (const auto& [shape, layout] : cases) {
    Sample& src = random.Plain({8, shape[0]});
    Sample& weights = random.Plain(random.Values(shape, 1, 7), kU4, layout);
    Sample& points = random.Plain(random.Values({1, shape[1]}, 0, 3), kS32);
    Sample& dst = random.Plain({8, shape[1]});
    const absl::Status status =
        Matmul(context, src, weights, dst,
               {.quantization = {.weights_zero_point = points.tensor()}});
    // oneDNN may be unable to close the gaps.
    if (layout != Layout() && absl::IsUnimplemented(status)) continue;
    ASSERT_OK(status);
    EXPECT_TRUE(dst.Matches(reference::Matmul(
        src.Read(),
        reference::Binary(Algorithm::kSub, weights.Read(), points.Read()))));
  }
}

TEST(KnownTrap, ParametersThatOneDnnWouldMisapplyAreRefused) {
  Context context;
  Sampler random(0);
  const auto ones = [&](const Shape& shape, DataType type = kF32) {
    return random.Plain(Array(shape, 1), type).tensor();
  };
  const auto matmul = [&](const Quantization& quantization,
                          DataType type = kU8) {
    return Matmul(context, ones({2, 4, 8}, type), ones({2, 8, 6}, kS8),
                  ones({2, 4, 6}), {.quantization = quantization});
  };
  EXPECT_FAILS(matmul({.dst_scale = ones({1, 6})}), "dst_scale",
               "must be one value");
  EXPECT_FAILS(matmul({.dst_scale = ones({1}, kF16)}), "must be f32");
  for (const Shape& shape :
       {Shape{8, 1}, Shape{8, 6}, Shape{1, 3}, Shape{2, 1, 6}})
    EXPECT_FAILS(matmul({.weights_scale = ones(shape)}), "[K / group, N]");
  EXPECT_FAILS(matmul({.src_scale = ones({2, 8})}), "without groups of rows");
  EXPECT_FAILS(matmul({.src_zero_point = ones({1}, kS32)}, kF32), "float src");
  const auto reorder = [&](const ReorderOptions& options) {
    return Reorder(context, ones({3, 2, 6}, kU8), ones({3, 2, 6}), options);
  };
  EXPECT_FAILS(reorder({.quantization = {.src_zero_point = ones({6}, kS32)}}),
               "one value");
  EXPECT_FAILS(reorder({.quantization = {.src_scale = ones({1}, kBf16)}}),
               "f32");
  EXPECT_FAILS(reorder({.quantization = {.dst_scale = ones({3, 1, 6})}}),
               "neighbouring");
  EXPECT_FAILS(reorder({{Algorithm::kAccumulate}, {.dst_scale = ones({1})}}),
               "use src_scale");
  EXPECT_FAILS(
      Prelu(context, ones({2, 16, 5}), ones({2, 16, 5}, kU8), ones({2, 16, 5})),
      "must be a float");
  EXPECT_EQ(context.GetStats().total.misses, 0);
}

}  // namespace
}  // namespace primcache::test::known_type_trap_test
