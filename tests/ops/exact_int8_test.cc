// Sums of int8 products are exact, on CPUs without VNNI too.

#include <vector>

#include "gtest/gtest.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/status.h"

namespace primcache::test::exact_int8_test {
namespace {

using enum DataType;

TEST(Int8, DoesNotSaturateAndFollowsAnUpdateOfSafeWeights) {
  Context context;
  const std::vector<uint8_t> src(64, 255);
  std::vector<int8_t> values(size_t{64} * 16, 64);
  const Weights weights({values, {64, 16}});
  std::vector<int32_t> dst(16);
  for (int weight : {64, 127, -128, 3}) {
    std::ranges::fill(values, weight);
    ASSERT_OK(weights.Update({values, {64, 16}}));
    ASSERT_OK(Matmul(context, {src, {1, 64}}, weights, {dst, {1, 16}}));
    EXPECT_EQ(dst, std::vector(16, 64 * 255 * weight));
  }
}

TEST(Int8, SumsIntoS32AgreeExactlyAtAnySize) {
  ForEachSeed(60, [](Sampler& random, Context& context) {
    const DataType type = random.Pick({kU8, kS8});
    const int64_t inputs = random.Pick({3, 64, 520, 1100, 2100});
    const int64_t rows = random.Between(1, 9);
    const int64_t outputs = random.Pick({1, 5, 16, 19});
    // Most lie at one end, so that the sums are large.
    const auto draw = [&](const Shape& shape, int64_t least) {
      const int64_t usual = least + 255 * random.Between(0, 1);
      return Array::From(shape, [&](const Index&) {
        return static_cast<double>(
            random.Chance(0.7) ? usual : least + random.Between(0, 255));
      });
    };
    const bool image = random.Chance(0.5);
    Sample& src =
        random.Plain(draw(image ? Shape{1, inputs, rows} : Shape{rows, inputs},
                          type == kU8 ? 0 : -128),
                     type, image ? Layout::Tag("acb") : Layout());
    Sample& values = random.Plain(
        draw(image ? Shape{outputs, inputs, 1} : Shape{inputs, outputs}, -128),
        kS8);
    const Weights registered(values.tensor());
    const ConstTensor weights =
        random.Chance(0.5) ? ConstTensor(registered) : values.tensor();
    Array real = src.Read();
    LinearOptions options;
    if (random.Chance(0.3)) {
      Sample& zero = random.Plain(
          Array({1}, static_cast<double>(random.Between(0, 127))), kS32);
      options.quantization.src_zero_point = zero.tensor();
      real = reference::Binary(Algorithm::kSub, real, zero.Read());
    }
    Array expected = image ? reference::Convolution(real, values.Read(),
                                                    {{1}, {1}, {0}, {0}}, 1)
                           : reference::Matmul(real, values.Read());
    if (random.Chance(0.4)) {
      Sample& bias = random.Plain(random.Values({outputs}, -4e7, 4e7), kS32);
      options.bias = bias.tensor();
      expected = reference::AddChannelBias(expected, bias.Read());
    }
    Sample& dst = random.Plain(Array(expected.shape), kS32,
                               image ? Layout::Tag("acb") : Layout());
    ASSERT_OK(image ? Convolution(context, src, weights, dst,
                                  {.bias = options.bias,
                                   .quantization = options.quantization})
                    : Matmul(context, src, weights, dst, options));
    EXPECT_TRUE(dst.Matches(expected, 0));
  });
}

}  // namespace
}  // namespace primcache::test::exact_int8_test
