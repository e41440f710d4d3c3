#include <cmath>

#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::quantization_test {
namespace {

using enum DataType;
using reference::Binary;

// A quantized input, and the real values that it stands for.
struct Quantized {
  // `along` is the shape of the scale, and `given` how it is passed.
  Quantized(Sampler& random, const Array& integers, DataType type,
            const Shape& along, const Shape& given, bool any_layout = true)
      : sample(any_layout ? random.Input(integers, type)
                          : random.Plain(integers, type)) {
    Array scales = random.Values(along, 0.01, 0.03);
    real = Binary(Algorithm::kMul, sample.Read(), scales);
    unit = scales.values[0];
    scales.shape = given;
    scale = random.Plain(scales).tensor();
  }

  // For a scale of one element.
  void AddZeroPoint(Sampler& random) {
    const auto point = static_cast<double>(random.Between(1, 9));
    zero_point = random.Plain(Array({1}, point), kS32).tensor();
    real = reference::Map(real, [&](double x) { return x - point * unit; });
  }

  Sample& sample;
  Array real;
  double unit;
  ConstTensor scale;
  ConstTensor zero_point;
};

// Over their whole range, or else even and small, which no CPU saturates on.
Array AnyWeights(Sampler& random, const Shape& shape) {
  if (random.Chance(0.7)) return random.Values(shape, -128.4, 127.4);
  return reference::Map(random.Values(shape, -32, 32),
                        [](double x) { return 2 * std::round(x); });
}

// Runs `op` on int8 tensors, and compares it with `real_op` on what they mean.
template <typename Op, typename RealOp>
void TryInt8(Sampler& random, const Shape& src_shape,
             const Shape& weights_shape, int channel_dim, bool zero_points,
             Op op, RealOp real_op) {
  const DataType src_type = random.Pick({kU8, kS8});
  Quantized src(random,
                src_type == kU8 ? random.Values(src_shape, 0, 255.4)
                                : random.Values(src_shape, -128.4, 127.4),
                src_type, {1}, {1});
  if (zero_points && random.Chance(0.5)) src.AddZeroPoint(random);
  Shape along(weights_shape.size(), 1);
  if (random.Chance(0.6)) along[channel_dim] = weights_shape[channel_dim];
  const Quantized weights(random, AnyWeights(random, weights_shape), kS8, along,
                          {along[channel_dim]}, weights_shape.size() == 2);
  Array expected = real_op(src.real, weights.real);
  Sample& bias = random.Plain(Shape{weights_shape[channel_dim]});
  expected = reference::Map(reference::AddChannelBias(expected, bias.Read()),
                            [](double x) { return x > 0 ? x : x / 2; });

  Quantization quantization = {.src_scale = src.scale,
                               .weights_scale = weights.scale,
                               .src_zero_point = src.zero_point};
  const DataType dst_type = random.Pick({kF32, kS8, kU8});
  if (dst_type != kF32) {
    const double point = zero_points ? 3 : 0;
    quantization.dst_scale = random.Plain(Array({1}, 0.125)).tensor();
    if (zero_points)
      quantization.dst_zero_point =
          random.Plain(Array({1}, point), kS32).tensor();
    expected =
        reference::Map(expected, [&](double x) { return x * 8 + point; });
  }
  Sample& dst = random.Output(expected.shape, dst_type);
  const ConstTensor given = weights.sample.tensor();
  const Weights registered(given);
  ASSERT_OK(op(src.sample, random.Chance(0.5) ? registered : given, dst,
               bias.tensor(), PostOps{{Algorithm::kRelu, 0.5F}}, quantization));
  EXPECT_TRUE(dst.Matches(expected, 1e-4));
}

TEST(Int8Matmul, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    const Shape mkn = random.Sizes(3, 1, 40);
    TryInt8(
        random, {mkn[0], mkn[1]}, {mkn[1], mkn[2]}, 1, true,
        [&](Sample& src, const ConstTensor& weights, Sample& dst,
            const auto&... options) {
          return Matmul(context, src, weights, dst, {options...});
        },
        reference::Matmul);
  });
}

TEST(Int8InnerProduct, AgreesWithPlainLoops) {
  ForEachSeed(60, [](Sampler& random, Context& context) {
    const Shape mkn = random.Sizes(3, 1, 40);
    TryInt8(
        random, {mkn[0], mkn[1]}, {mkn[2], mkn[1]}, 0, false,
        [&](Sample& src, const ConstTensor& weights, Sample& dst,
            const auto&... options) {
          return InnerProduct(context, src, weights, dst, {options...});
        },
        reference::InnerProduct);
  });
}

TEST(Int8Convolution, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    const int64_t groups = random.Pick({1, 1, 4});
    const Shape channels = random.Sizes(2, 1, groups == 1 ? 20 : 2);
    const int64_t pad = random.Between(0, 1);
    const Shape filter = {groups * channels[1], channels[0], 3, 3};
    TryInt8(
        random, {1, groups * channels[0], 5, random.Between(3, 9)}, filter, 0,
        true,
        [&](Sample& src, const ConstTensor& weights, Sample& dst,
            const ConstTensor& bias, const PostOps& post_ops,
            const Quantization& quantization) {
          return Convolution(context, src, weights, dst,
                             {.bias = bias,
                              .pad_begin = {pad},
                              .groups = groups,
                              .post_ops = post_ops,
                              .quantization = quantization});
        },
        [&](const Array& src, const Array& weights) {
          return reference::Convolution(
              src, weights, {{1, 1}, {1, 1}, {pad, pad}, {pad, pad}}, groups);
        });
  });
}

TEST(CompressedWeights, AgreesWithPlainLoops) {
  ForEachSeed(80, [](Sampler& random, Context& context) {
    const DataType type = random.Pick({kS8, kU8, kS4, kU4, kBf16, kF16});
    const int64_t groups = random.Pick({1, 2, 4});
    const Shape shape = {32 * groups, 2 * random.Between(1, 24)};
    Sample& src = random.Plain({random.Between(1, 9), shape[0]});
    Sample& weights = random.Plain(random.Values(shape, -8, 15), type,
                                   random.Pick({Layout(), Layout::Tag("ba")}));
    Array real = weights.Read();
    Quantization quantization;
    if (BitWidth(type) < 16) {
      const Shape along = {random.Chance(0.5) ? groups : 1, shape[1]};
      Sample& scale = random.Plain(random.Values(along, 0.01, 0.1));
      Sample& point =
          random.Plain(random.Values(along, 0, random.Pick({0, 7})), type);
      quantization.weights_scale = scale.tensor();
      if (random.Chance(0.5)) quantization.weights_zero_point = point.tensor();
      const Array scales = scale.Read();
      const Array points = quantization.weights_zero_point.present()
                               ? point.Read()
                               : Array(along);
      real = Array::From(shape, [&](const Index& i) {
        return (real[i] - points[{i[0] / 32, i[1]}]) *
               scales[{i[0] / 32, i[1]}];
      });
    }
    const Array expected = reference::Matmul(src.Read(), real);
    Sample& dst = random.Plain(expected.shape);
    const ConstTensor given = weights.tensor();
    const Weights registered(given);
    ASSERT_OK(Matmul(context, src, random.Chance(0.5) ? registered : given, dst,
                     {.quantization = quantization}));
    EXPECT_TRUE(dst.Matches(expected, 1e-4));
  });
}

TEST(QuantizingReorder, AgreesWithPlainLoops) {
  ForEachSeed(100, [](Sampler& random, Context& context) {
    const Shape shape = random.Sizes(random.Between(1, 4), 1, 6);
    Shape along(shape.size(), 1);
    const int64_t dim = random.Between(0, std::ssize(shape) - 1);
    along[dim] = shape[dim];
    Sample& src = random.Input(shape);
    Sample& scale = random.Input(random.Values(along, 0.01, 0.05));
    Sample& point = random.Plain(Array({1}, 100), kS32);
    Sample& dst = random.Output(shape, kU8);
    ASSERT_OK(Reorder(context, src, dst,
                      {.quantization = {.dst_scale = scale.tensor(),
                                        .dst_zero_point = point.tensor()}}));
    EXPECT_TRUE(dst.Matches(Binary(
        Algorithm::kAdd, Binary(Algorithm::kDiv, src.Read(), scale.Read()),
        point.Read())));
  });
}

TEST(Int8, OtherOpsApplyTheirScales) {
  Context context;
  const std::vector<int8_t> src = {-10, 10};
  const std::vector<float> half = {0.5F};
  const std::vector<float> hundredth = {0.01F};
  std::vector<int8_t> dst(2);
  const std::vector<float> logits = {-0.1F, 0.1F};
  EXPECT_FAILS(Softmax(context, {src, {1, 2}}, {dst, {1, 2}},
                       {.quantization = {.src_scale = {half, {1}}}}),
               "takes no src_scale");
  ASSERT_OK(Softmax(context, {logits, {1, 2}}, {dst, {1, 2}},
                    {.quantization = {.dst_scale = {hundredth, {1}}}}));
  EXPECT_EQ(dst, (std::vector<int8_t>{45, 55}));
  ASSERT_OK(
      LayerNormalization(context, {src, {1, 2}}, {dst, {1, 2}},
                         {.quantization = {.dst_scale = {hundredth, {1}}}}));
  EXPECT_EQ(dst, (std::vector<int8_t>{-100, 100}));
  ASSERT_OK(primcache::Binary(
      context, Algorithm::kSub, {src, {2}}, {src, {2}}, {dst, {2}},
      {.first_scale = {half, {1}}, .second_scale = {hundredth, {1}}}));
  EXPECT_EQ(dst, (std::vector<int8_t>{-5, 5}));
}

TEST(Int8, SummingOverNothingIgnoresTheZeroPoints) {
  Context context;
  const std::vector<int32_t> five = {5};
  std::vector<float> dst = {9};
  ASSERT_OK(Matmul(context, {nullptr, 0, {kU8, {1, 0}}},
                   {nullptr, 0, {kS8, {0, 1}}}, {dst, {1, 1}},
                   {.quantization = {.src_zero_point = {five, {1}},
                                     .weights_zero_point = {five, {1}}}}));
  EXPECT_EQ(dst[0], 0);
}

TEST(HalfFloats, RunWhereTheCpuHasThemAndAreRefusedByNameElsewhere) {
  Context context;
  Sampler random(0);
  for (DataType type : {kBf16, kF16}) {
    Sample& src = random.Plain(random.Values({4, 32}), type);
    Sample& weights = random.Plain(random.Values({32, 16}), type);
    Sample& dst = random.Plain(Array({4, 16}), type);
    if (const absl::Status status = Matmul(context, src, weights, dst);
        status.ok()) {
      EXPECT_TRUE(
          dst.Matches(reference::Matmul(src.Read(), weights.Read()), 1e-2));
    } else {
      EXPECT_FAILS(status, "matmul:", Name(type), "needs hardware support");
    }
  }
}

}  // namespace
}  // namespace primcache::test::quantization_test
