// Ops that run as other ops, or as several.

#include <cmath>
#include <numeric>
#include <vector>

#include "primcache/execute.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/shell.h"
#include "support/status.h"

namespace primcache::test::steps_test {
namespace {

using enum Algorithm;

TEST(Steps, TakeThePlaceOfAReferenceKernel) {
  Context context;
  const auto is_slow = [&](const std::string& text) {
    return Describe(context, ParseSignature(text).value())->reference;
  };
  const std::string int8 =
      "matmul src=u8:32x576 weights=s8:576x576:registered dst=f32:32x576";
  // Some builds have nothing faster even for the bare product.
  EXPECT_EQ(is_slow(int8 + " src_scale=f32:32x1"), is_slow(int8));
  EXPECT_EQ(is_slow(int8 + " post_op_src=f32:32x1 post_op=binary_mul"),
            is_slow(int8));
  EXPECT_FALSE(
      is_slow("eltwise src=f32:32x1536 dst=f32:32x1536 algorithm=eltwise_swish "
              "alpha=1 post_op_src=f32:32x1536 post_op=binary_mul"));
  EXPECT_FALSE(
      is_slow("binary src=f32:4x32x64 src=f32:1 dst=f32:4x32x64 "
              "algorithm=binary_max post_op_src=f32:64 "
              "post_op_src=f32:64 post_op=binary_mul post_op=binary_add"));
}

TEST(Steps, ApplyTheCostlyPostOpsOfALightOp) {
  Context context;
  if (context.device().kind() != DeviceKind::kCpu) GTEST_SKIP();
  constexpr int64_t kRows = 64;
  constexpr int64_t kWidth = 512;
  EXPECT_TRUE(Contains(
      Describe(context, *ParseSignature("layer_normalization src=f32:64x512 "
                                        "dst=f32:64x512 post_op=eltwise_tanh"))
          ->implementation,
      " then "));
  // Each row has a mean of 3 and a deviation of 2.
  std::vector<float> src(kRows * kWidth);
  for (size_t i = 0; i < src.size(); ++i) src[i] = i % 2 == 0 ? 1 : 5;
  std::vector<float> dst(src.size());
  ASSERT_OK(LayerNormalization(context, {src, {kRows, kWidth}},
                               {dst, {kRows, kWidth}}, {.post_ops = {kTanh}}));
  for (size_t i = 0; i < dst.size(); ++i)
    ASSERT_NEAR(dst[i], std::tanh(i % 2 == 0 ? -1.0 : 1.0), 1e-5) << i;
}

TEST(Steps, KeepEveryBitOfF16WeightsThatArePacked) {
  // Each finite f16 value that is not negative, the smallest among them.
  constexpr int64_t kInputs = 64;
  constexpr int64_t kOutputs = 0x7c00 / kInputs;
  std::vector<uint16_t> bits(kInputs * kOutputs);
  std::iota(bits.begin(), bits.end(), 0);
  const Weights weights(ConstTensor(
      bits.data(), 2 * bits.size(),
      TensorDesc{DataType::kF16, {kInputs, kOutputs}, Layout::Tag("ba")}));
  std::vector<float> identity(kInputs * kInputs);
  for (int64_t i = 0; i < kInputs; ++i) identity[i * kInputs + i] = 1;
  std::vector<float> dst(bits.size());
  Context context;
  const absl::Status status = Matmul(context, {identity, {kInputs, kInputs}},
                                     weights, {dst, {kInputs, kOutputs}});
  if (absl::IsUnimplemented(status)) GTEST_SKIP() << status;
  ASSERT_OK(status);
  for (int i = 0; i < std::ssize(bits); ++i) {
    const int exponent = i >> 10;
    const float value =
        std::ldexp(static_cast<float>((i & 1023) + (exponent > 0 ? 1024 : 0)),
                   std::max(exponent, 1) - 25);
    ASSERT_EQ(dst[i % kInputs * kOutputs + i / kInputs], value) << i;
  }
}

TEST(Steps, ApplyAScaleForEachRowBeforeTheBias) {
  Context context;
  const std::vector<uint8_t> src = {1, 2, 3, 4};
  const std::vector<int8_t> weights = {2, 0, 0, -2};
  const std::vector<float> scales = {10, 100};
  const std::vector<float> bias = {1, 2};
  std::vector<float> dst = {1, 1, 1, 1};
  const absl::Status status =
      Matmul(context, {src, {2, 2}}, {weights, {2, 2}}, {dst, {2, 2}},
             {.bias = {bias, {2}},
              .post_ops = {kAbs, {kAccumulate, 3}},
              .quantization = {.src_scale = {scales, {2, 1}}}});
  ASSERT_OK(status);
  EXPECT_EQ(dst, (std::vector<float>{24, 41, 604, 801}));
  EXPECT_EQ(context.GetStats().total.compiles, 1);
}

TEST(Steps, OfALinearLayerAgreeWithPlainLoopsOnOnePackedCopy) {
  ForEachSeed(30, [](Sampler& random, Context&) {
    Context context;
    const bool inner = random.Chance(0.5);
    const Shape kn = {16 * random.Between(1, 6),
                      random.Pick({16, 50, 96, 192})};
    Sample& weights = random.Plain(
        random.Values(inner ? Shape{kn[1], kn[0]} : kn), DataType::kF32,
        random.Chance(0.5) ? Layout::Tag("ba") : Layout());
    const Weights registered(weights);
    Sample& bias = random.Plain(Shape{kn[1]});
    for (int64_t rows :
         {int64_t{2}, random.Between(3, 63), int64_t{64}, int64_t{256}}) {
      Sample& src = random.Plain({rows, kn[0]});
      const Array product =
          (inner ? reference::InnerProduct : reference::Matmul)(src.Read(),
                                                                weights.Read());
      Sample& dst = random.Plain(product.shape);
      const Fused fused = random.AnyPostOps(product.shape);
      const Array expected = fused.Apply(
          reference::Binary(kAdd, product, bias.Read()), dst.Read());
      const LinearOptions options = {bias.tensor(), fused.post_ops};
      ASSERT_OK(inner ? InnerProduct(context, src, registered, dst, options)
                      : Matmul(context, src, registered, dst, options));
      EXPECT_TRUE(dst.Matches(expected, 5e-5));
    }
  });
}

TEST(Steps, OfALinearLayerShareOnePackedCopyOverAllRows) {
  const std::vector<float> ones(size_t{512} * 576, 1);
  std::vector<float> dst(ones.size());
  // Kernels take columns in blocks of 16, 24, 32, 48 or 64.
  for (int64_t columns : {384, 512, 576}) {
    Context context;
    const Weights weights({ones, {384, columns}});
    for (int64_t rows : {1, 2, 3, 8, 32, 64, 100, 256, 512}) {
      const Tensor result(dst, {rows, columns});
      const ConstTensor src(ones, {rows, 384});
      ASSERT_OK(Matmul(context, src, weights, result));
      ASSERT_OK(Matmul(
          context, src, weights, result,
          {.bias = {ones, {columns}},
           .post_ops = {kRelu, kAccumulate, {kAdd, {ones, {rows, columns}}}}}));
      EXPECT_EQ(dst[rows * columns - 1], 384 + 1 + 384 + 1);
    }
    EXPECT_LE(context.GetStats().weights.packs, 1) << columns;
  }
}

TEST(Steps, OfDynamicInt8ShareOnePackedCopyOverAllRows) {
  for (Shapes shapes : {Shapes::kExact, Shapes::kShared}) {
    Context context({.shapes = shapes});
    if (context.device().asynchronous()) GTEST_SKIP();
    const std::vector<int8_t> bytes(size_t{192} * 576, 1);
    const Weights weights({bytes, {192, 576}});
    const std::vector<float> src(size_t{512} * 576, 1);
    std::vector<float> dst(size_t{512} * 192);
    for (int64_t rows : {1, 2, 7, 32, 100, 512}) {
      ASSERT_OK(InnerProduct(context, {src, {rows, 576}}, weights,
                             {dst, {rows, 192}},
                             {.quantization = {.weights_scale = {src, {1}}},
                              .dynamic_int8 = true}));
      EXPECT_NEAR(dst[rows * 192 - 1], 576, 0.01);
    }
    // The other pack holds the sum of each output's weights.
    EXPECT_LE(context.GetStats().weights.packs, 2);
    EXPECT_LT(context.GetStats().weights.bytes, bytes.size() * 5 / 4);
  }
}

TEST(ReferenceKernels, AreCountedByName) {
  Context context;
  const Signature op = *ParseSignature(
      "lrn src=f32:1x3x5 dst=f32:1x3x5 algorithm=lrn_within_channel kernel=3 "
      "epsilon=1 beta=0.5");
  const Description description = *Describe(context, op);
  ASSERT_TRUE(description.reference);
  std::vector<float> values(30);
  const Buffer buffers[] = {{values.data(), 60}, {values.data() + 15, 60}};
  for (int i = 0; i < 3; ++i) ASSERT_OK(Execute(context, op, buffers));
  EXPECT_EQ(context.GetStats().reference_calls.at(description.implementation),
            3);
  EXPECT_TRUE(
      Contains(context.Metrics(), "reference_calls_total{implementation=\"" +
                                      description.implementation + "\"} 3"));
  EXPECT_TRUE(Contains(
      context.Snapshot(),
      "\"reference_calls\":{\"" + description.implementation + "\":3}"));
}

}  // namespace

}  // namespace primcache::test::steps_test
