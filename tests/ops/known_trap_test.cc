#include "oneapi/dnnl/dnnl_config.h"
#include "primcache/execute.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"
#include "support/trap.h"

namespace primcache::test::known_trap_test {
namespace {

// Each of these gives a wrong result and no error, or crashes, when handed to
// oneDNN 3.13 as it is.

Sample& Laid(Sampler& random, const Shape& shape, const Layout& layout) {
  return random.Plain(random.Values(shape), DataType::kF32, layout);
}

TRAP_TEST(ABiasWithGapsOrBlocks) {
  Sampler random(0);
  Sample& src = random.Plain({1, 4, 2});
  Sample& weights = random.Plain({1, 2, 3});
  for (const Layout& layout :
       {Layout::Tag("aBc8b"), Layout::Strided({6, 6, 2})}) {
    Sample& bias = Laid(random, {1, 1, 3}, layout);
    Sample& dst = random.Plain({1, 4, 3});
    ASSERT_OK(Matmul(context, src, weights, dst, {.bias = bias.tensor()}));
    EXPECT_TRUE(dst.Matches(reference::Binary(
        Algorithm::kAdd, reference::Matmul(src.Read(), weights.Read()),
        bias.Read())));
  }
}

TRAP_TEST(ADimOfSizeOneInAnOddPlace) {
  Sampler random(0);
  Sample& src = Laid(random, {1, 2, 7, 2}, Layout::Tag("dbca"));
  Sample& weights = random.Plain({2, 39});
  Sample& dst = random.Plain({1, 2, 7, 39});
  ASSERT_OK(Matmul(context, src, weights, dst));
  EXPECT_TRUE(dst.Matches(reference::Matmul(src.Read(), weights.Read())));
}

TRAP_TEST(ABroadcastPostOpOverAnUnusualDst) {
  Sampler random(0);
  const std::pair<Shape, Layout> cases[] = {{{20, 2}, Layout::Tag("ba")},
                                            {{6, 4, 1}, {}}};
  for (const auto& [shape, layout] : cases) {
    Sample& x = Laid(random, shape, layout);
    Shape row = shape;
    row[0] = 1;
    Sample& operand = random.Plain(row);
    const Array expected = reference::Binary(
        Algorithm::kAdd, reference::Softmax(x.Read(), 1, false),
        operand.Read());
    ASSERT_OK(Softmax(
        context, x, x,
        {.axis = 1, .post_ops = {{Algorithm::kAdd, operand.tensor()}}}));
    EXPECT_TRUE(x.Matches(expected));
  }
}

TRAP_TEST(AnInnerProductWhoseTensorsFlattenDifferently) {
  Sampler random(0);
  Sample& src = Laid(random, {2, 7, 3}, Layout::Tag("acb"));
  Sample& weights = Laid(random, {16, 7, 3}, Layout::Tag("bca"));
  Sample& dst = random.Plain({2, 16});
  ASSERT_OK(InnerProduct(context, src, weights, dst));
  EXPECT_TRUE(dst.Matches(reference::InnerProduct(src.Read(), weights.Read())));
}

TRAP_TEST(ANormalizationIntoAnotherLayout) {
  Sampler random(0);
  Sample& src = random.Plain({3, 22});
  Sample& dst = Laid(random, {3, 22}, Layout::Strided({25, 1}));
  ASSERT_OK(LayerNormalization(context, src, dst));
  EXPECT_TRUE(dst.Matches(reference::Normalize(
      src.Read(), [](const Index& i) { return Index{i[0]}; }, 1e-5)));
}

TRAP_TEST(ABinaryOpAndItsPostOpBroadcastDifferently) {
  Sampler random(0);
  Sample& first = random.Plain({5, 4, 4});
  Sample& second = random.Plain({5, 4, 1});
  Sample& factor = random.Plain({1, 1, 4});
  Sample& dst = random.Plain({5, 4, 4});
  ASSERT_OK(Binary(context, Algorithm::kAdd, first, second, dst,
                   {.post_ops = {{Algorithm::kMul, factor.tensor()}}}));
  EXPECT_TRUE(dst.Matches(reference::Binary(
      Algorithm::kMul,
      reference::Binary(Algorithm::kAdd, first.Read(), second.Read()),
      factor.Read())));
}

TRAP_TEST(AScaleAndAShiftAlongTheLastDim) {
  std::vector<float> x = {1, -2, 3, -4};
  const std::vector<float> scale = {2, 3};
  const std::vector<float> shift = {10, 20};
  const Tensor tensor(x, {1, 2, 2});
  ASSERT_OK(Binary(
      context, Algorithm::kMax, tensor, {scale, {1}}, tensor,
      {{{Algorithm::kMul, {scale, {2}}}, {Algorithm::kAdd, {shift, {2}}}}}));
  EXPECT_EQ(x, (std::vector<float>{14, 26, 16, 26}));
}

TRAP_TEST(ResamplingToOnePixel) {
  Sampler random(0);
  Sample& src = random.Plain({2, 2, 1});
  Sample& dst = random.Plain({2, 2, 1});
  ASSERT_OK(Resampling(context, Algorithm::kInterpolate, src, dst));
  EXPECT_TRUE(dst.Matches(src.Read()));
}

TRAP_TEST(ADeconvolutionWithAGapBetweenImages) {
  Sampler random(0);
  Sample& src = Laid(random, {2, 8, 10}, Layout::Strided({81, 10, 1}));
  Sample& weights = random.Plain({16, 1, 2});
  Sample& dst = random.Plain({2, 16, 20});
  ASSERT_OK(
      Deconvolution(context, src, weights, dst, {.strides = {2}, .groups = 8}));
  EXPECT_TRUE(dst.Matches(reference::Deconvolution(src.Read(), weights.Read(),
                                                   {{2}, {1}, {0}, {0}}, 8)));
}

TRAP_TEST(APlainPoolingWithAnOperandForEachChannel) {
  Sampler random(0);
  Sample& src = random.Plain({1, 15, 4, 4, 2});
  Sample& dst = random.Plain({1, 15, 2, 4, 1});
  for (const Shape& shape :
       {Shape{1, 15, 1, 1, 1}, Shape{1, 15, 2, 4, 1}, Shape{1, 1, 2, 4, 1}}) {
    Sample& operand = random.Plain(shape);
    ASSERT_OK(Pooling(context, src, dst,
                      {.kernel = {2, 1, 2},
                       .strides = {2, 1, 2},
                       .post_ops = {{Algorithm::kAdd, operand.tensor()}}}));
    EXPECT_TRUE(dst.Matches(reference::Binary(
        Algorithm::kAdd,
        reference::Pooling(Algorithm::kMaxPool, src.Read(), {2, 1, 2},
                           {{2, 1, 2}, {1, 1, 1}, {0, 0, 0}, {0, 0, 0}}),
        operand.Read())));
  }
}

// This one crashes, which a trial would too.
TEST(KnownTrap, ARecurrentOpIntoAPermutedDst) {
  Context context;
  Sampler random(0);
  Sample& src = random.Plain({1, 1, 17});
  Sample& weights = random.Plain({2, 1, 17, 3, 17});
  Sample& dst = Laid(random, {1, 1, 17}, Layout::Tag("acb"));
  ASSERT_OK(Rnn(context, Algorithm::kGru, src, weights, weights, dst));
  reference::Recurrent net;
  net.cell = Algorithm::kGru;
  net.weights = net.state_weights = weights.Read();
  net.bias = Array({2, 1, 3, 17});
  net.state = Array({2, 1, 1, 17});
  EXPECT_TRUE(dst.Matches(net.Run(src.Read())));
}

TEST(Staging, UsualLayoutsAreNotCopied) {
  Context context;
  for (const char* text :
       {"matmul src=f32:8x16:@48x1 weights=f32:16x32:transposed bias=f32:32 "
        "dst=f32:8x32:@64x1",
        "matmul src=f32:2x4x8x16:acbd weights=f32:2x4x16x8:adbc "
        "dst=f32:2x4x8x8 post_op_src=f32:2x1x1x8 post_op=binary_add",
        "inner_product src=f32:2x16x3x3 weights=f32:8x16x3x3 dst=f32:2x8",
        "convolution src=f32:1x8x8x8:acdb weights=f32:8x8x3x3:registered "
        "bias=f32:8 "
        "dst=f32:1x8x6x6:acdb",
        "eltwise src=f32:2x8x4:acb dst=f32:2x8x4:acb algorithm=eltwise_relu "
        "post_op_src=f32:2x8x4:acb post_op=binary_add"}) {
    EXPECT_FALSE(Describe(context, *ParseSignature(text))->copies) << text;
  }
}

// Whether the filters are copied depends on the CPU. Its fastest kernel for a
// plain image may want them packed.
TEST(Staging, APlainConvolutionGetsAFastKernel) {
  Context context;
  const Description description = *Describe(
      context,
      *ParseSignature("convolution src=f32:1x8x8x8 weights=f32:8x8x3x3 "
                      "bias=f32:8 dst=f32:1x8x6x6"));
  EXPECT_FALSE(description.reference) << description.implementation;
}

}  // namespace
}  // namespace primcache::test::known_trap_test
