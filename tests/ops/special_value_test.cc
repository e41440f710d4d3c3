// NaNs and infinities come out as PyTorch's do.

#include <cmath>
#include <vector>

#include "gtest/gtest.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/status.h"

namespace primcache::test::special_value_test {
namespace {

using enum Algorithm;
using Floats = std::vector<float>;

// Every pair of these is a row and a column, so that some meet a vector's tail.
constexpr double kSpecial[] = {NAN, HUGE_VAL, -HUGE_VAL, 0,   -2,
                               3,   -60,      80,        0.25};
constexpr int64_t kCount = std::size(kSpecial);

Array Table(int along) {
  return Array::From({kCount, kCount},
                     [&](const Index& i) { return kSpecial[i[along]]; });
}

Array Row(std::vector<double> values, const Shape& shape) {
  Array array(shape);
  array.values = std::move(values);
  return array;
}

class SpecialValues : public testing::TestWithParam<Shapes> {
 protected:
  Context context_{{.shapes = GetParam()}};
};

TEST_P(SpecialValues, PassThroughEachFunctionAloneOrFused) {
  for (int i = static_cast<int>(kAbs); i <= static_cast<int>(kTanh); ++i) {
    const PostOp function(static_cast<Algorithm>(i));
    SCOPED_TRACE(Name(function.desc().algorithm));
    const Array expected = Fused{{function}, {}}.Apply(Table(1), {});
    Sample src(Table(1));
    Sample dst(Table(0));
    ASSERT_OK(Eltwise(context_, src, dst, function));
    EXPECT_TRUE(dst.Matches(expected));

    const Floats values = {1};
    const Weights one({values, {1, 1}});
    const auto shaped = [](const Tensor& tensor, const Dims& dims) {
      return Tensor(tensor.data(), tensor.bytes(), {DataType::kF32, dims});
    };
    dst = Sample(Table(0));
    ASSERT_OK(Matmul(context_, shaped(src, {kCount * kCount, 1}), one,
                     shaped(dst, {kCount * kCount, 1}),
                     {.post_ops = {function}}));
    EXPECT_TRUE(dst.Matches(expected));
    dst = Sample(Table(0));
    ASSERT_OK(Convolution(
        context_, shaped(src, {1, 1, kCount, kCount}), {values, {1, 1, 1, 1}},
        shaped(dst, {1, 1, kCount, kCount}), {.post_ops = {function}}));
    EXPECT_TRUE(dst.Matches(expected));
  }
}

TEST_P(SpecialValues, PassThroughEachBinaryAlgorithm) {
  for (int i = static_cast<int>(kAdd); i <= static_cast<int>(kGreaterEqual);
       ++i) {
    const auto algorithm = static_cast<Algorithm>(i);
    SCOPED_TRACE(Name(algorithm));
    const Array expected = reference::Binary(algorithm, Table(0), Table(1));
    Sample first(Table(0));
    Sample second(Table(1));
    Sample dst(Table(0));
    ASSERT_OK(Binary(context_, algorithm, first, second, dst));
    EXPECT_TRUE(dst.Matches(expected));
    dst = Sample(Table(0));
    ASSERT_OK(
        Eltwise(context_, first, dst, kLinear, {{algorithm, second.tensor()}}));
    EXPECT_TRUE(dst.Matches(expected));
  }
}

TEST_P(SpecialValues, WinOrSurviveInAMaximum) {
  const std::pair<std::vector<double>, double> cases[] = {
      {{-HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}, -HUGE_VAL},
      {{-HUGE_VAL, -5, -HUGE_VAL, -7}, -5},
      {{NAN, 1, 2, 3}, NAN},
      {{1, NAN, HUGE_VAL, 3}, NAN},
      {{1, 2, 3, NAN}, NAN}};
  for (const auto& [values, most] : cases) {
    Sample src(Row(values, {1, 1, 4}));
    Sample negated(reference::Map(src.Read(), [](double x) { return -x; }));
    Sample dst(Array({1, 1, 1}));
    ASSERT_OK(Reduction(context_, kReduceMax, src, dst));
    EXPECT_TRUE(dst.Matches(Array({1, 1, 1}, most)));
    ASSERT_OK(Reduction(context_, kReduceMin, negated, dst));
    EXPECT_TRUE(dst.Matches(Array({1, 1, 1}, -most)));
    ASSERT_OK(Pooling(context_, src, dst,
                      {.kernel = {5}, .pad_begin = {1}, .pad_end = {0}}));
    EXPECT_TRUE(dst.Matches(Array({1, 1, 1}, most)));
  }
}

TEST_P(SpecialValues, SpoilAWholeRowOfASoftmaxButForMinusInfinity) {
  const std::vector<double> spoilt(4, NAN);
  const std::pair<std::vector<double>, std::vector<double>> cases[] = {
      {{1, NAN, 2, 3}, spoilt},
      {{1, HUGE_VAL, 2, 3}, spoilt},
      {std::vector(4, -HUGE_VAL), spoilt},
      {{0, -HUGE_VAL, 0, -HUGE_VAL}, {0.5, 0, 0.5, 0}}};
  for (const auto& [values, expected] : cases) {
    for (const Layout& layout : {Layout(), Layout::Strided({2})}) {
      Sample row(Row(values, {4}), DataType::kF32, layout);
      ASSERT_OK(Softmax(context_, row, row));
      EXPECT_TRUE(row.Matches(Row(expected, {4})));
    }
  }
}

TEST_P(SpecialValues, PassThroughTheRelusOfOtherOps) {
  const auto relu = [](double slope) {
    return reference::Map(Table(1), [=](double x) {
      return reference::Function(kRelu, x, slope, 0);
    });
  };
  Sample src(Table(1));
  Sample dst(Table(0));
  const Floats half = {0.5};
  ASSERT_OK(Prelu(context_, src, {half, {1}}, dst));
  EXPECT_TRUE(dst.Matches(relu(0.5)));
  const Floats zeros(kCount, 0);
  const Floats ones(kCount, 1);
  ASSERT_OK(BatchNormalization(context_, src, dst,
                               {.mean = {zeros, {kCount}},
                                .variance = {ones, {kCount}},
                                .epsilon = 0,
                                .post_ops = {kRelu}}));
  EXPECT_TRUE(dst.Matches(relu(0)));

  Sample steps(Row({1, NAN, 2}, {3, 1, 1}));
  Sample states(Array({3, 1, 1}));
  ASSERT_OK(Rnn(context_, kVanillaRnn, steps, {half, {1, 1, 1, 1, 1}},
                {half, {1, 1, 1, 1, 1}}, states, {.activation = kRelu}));
  EXPECT_TRUE(states.Matches(Row({0.5, NAN, NAN}, {3, 1, 1})));
}

TEST_P(SpecialValues, OfAHiddenKeyReachNoQuery) {
  const Floats ones(3, 1);
  const std::vector<uint8_t> seen = {1, 1, 0};
  const Floats added = {0, 0, -INFINITY};
  for (float special : {NAN, INFINITY}) {
    const Floats keys = {1, 1, special};
    const Floats values = {2, 4, special};
    Sample dst(Array({3, 1}));
    for (const ConstTensor& mask :
         {ConstTensor(seen, {3}), ConstTensor(added, {3})}) {
      ASSERT_OK(Attention(context_, {ones, {3, 1}}, {keys, {3, 1}},
                          {values, {3, 1}}, dst, {.mask = mask}));
      EXPECT_TRUE(dst.Matches(Array({3, 1}, 3)));
    }
    ASSERT_OK(Attention(context_, {ones, {3, 1}}, {ones, {3, 1}},
                        {values, {3, 1}}, dst, {.causal = true}));
    EXPECT_TRUE(dst.Matches(Row({2, 3, special}, {3, 1})));
  }
}

TEST_P(SpecialValues, OfAnEarlierAttentionDoNotComeBackWithAScaleOfZero) {
  const Floats ones(240, 1);
  const Floats nans(240, NAN);
  Sample dst(Array({68, 2}));
  ASSERT_OK(Attention(context_, {ones, {68, 2}}, {nans, {120, 2}},
                      {ones, {120, 2}}, dst));
  ASSERT_OK(Attention(context_, {ones, {68, 2}}, {ones, {120, 2}},
                      {ones, {120, 2}}, dst, {.scale = 0}));
  EXPECT_TRUE(dst.Matches(Array({68, 2}, 1)));
}

TEST_P(SpecialValues, SurviveSixteenBits) {
  for (DataType type : {DataType::kF16, DataType::kBf16}) {
    Sample src(Table(1), type);
    Sample dst(Table(0), type);
    ASSERT_OK(Eltwise(context_, src, dst, kRelu));
    EXPECT_TRUE(dst.Matches(Fused{{kRelu}, {}}.Apply(Table(1), {})));
  }
  Sample large(Row({1e6, -1e6, 65504}, {3}));
  Sample half(Array({3}), DataType::kF16);
  ASSERT_OK(Eltwise(context_, large, half, {kClip, -1e9, 1e9}));
  EXPECT_TRUE(half.Matches(Row({HUGE_VAL, -HUGE_VAL, 65504}, {3})));
}

INSTANTIATE_TEST_SUITE_P(Modes, SpecialValues,
                         testing::Values(Shapes::kExact, Shapes::kShared));

}  // namespace
}  // namespace primcache::test::special_value_test
