// The table of infinities and NaNs in docs/ops.md.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "primcache/primcache.h"
#include "support/status.h"

namespace primcache::test {
namespace {

using enum Algorithm;
using Floats = std::vector<float>;

class SpecialValues : public testing::Test {
 protected:
  // Of four values, by pooling and by reduction.
  Floats Maxima(const Floats& src) {
    Floats both(2);
    EXPECT_OK(Pooling(context_, {src, {1, 1, 4}},
                      {std::span(both).first(1), {1, 1, 1}}, {.kernel = {4}}));
    EXPECT_OK(Reduction(context_, kReduceMax, {src, {4}},
                        {std::span(both).last(1), {1}}));
    return both;
  }
  float Of(Algorithm function, float x) {
    Floats values = {x};
    EXPECT_OK(Eltwise(context_, {values, {1}}, {values, {1}}, function));
    return values[0];
  }
  Floats SoftmaxOf(Floats row) {
    EXPECT_OK(Softmax(context_, {row, {4}}, {row, {4}}));
    return row;
  }

  Context context_;
};

TEST_F(SpecialValues, AMaximumOfMinusInfinitiesMayBeTheLowestFloat) {
  for (float most : Maxima(Floats(4, -INFINITY))) EXPECT_LE(most, -FLT_MAX);
  for (float most : Maxima({-INFINITY, -5, -INFINITY, -7})) EXPECT_EQ(most, -5);
  Floats values(4, INFINITY);
  Floats least(1);
  ASSERT_OK(Reduction(context_, kReduceMin, {values, {4}}, {least, {1}}));
  EXPECT_GE(least[0], FLT_MAX);
}

TEST_F(SpecialValues, AMaximumMayDropANan) {
  for (const Floats& src : {Floats{1, NAN, 2, 3}, Floats{1, 2, 3, NAN}}) {
    for (float most : Maxima(src))
      EXPECT_TRUE(std::isnan(most) || (most >= 1 && most <= 3)) << most;
  }
}

TEST_F(SpecialValues, ASoftmaxKeepsANanAndGivesZeroForMinusInfinity) {
  const Floats spoilt = SoftmaxOf({1, NAN, 2, 3});
  EXPECT_TRUE(std::isnan(spoilt[1]));
  for (float x : spoilt) EXPECT_TRUE(std::isnan(x) || x == 0) << x;
  EXPECT_EQ(SoftmaxOf({0, -INFINITY, 0, -INFINITY}), (Floats{0.5, 0, 0.5, 0}));
  for (float x : SoftmaxOf(Floats(4, -INFINITY))) EXPECT_TRUE(std::isnan(x));
}

TEST_F(SpecialValues, FourFunctionsMayDropANanAndTheRestKeepIt) {
  const std::map<Algorithm, float> instead = {
      {kRelu, 0}, {kClip, 0}, {kHardSigmoid, 1}, {kExp, INFINITY}};
  for (int i = static_cast<int>(kAbs); i <= static_cast<int>(kTanh); ++i) {
    const auto function = static_cast<Algorithm>(i);
    const float y = Of(function, NAN);
    EXPECT_TRUE(std::isnan(y) ||
                (instead.contains(function) && y == instead.at(function)))
        << Name(function) << " gives " << y;
  }
}

TEST_F(SpecialValues, OnlyGeluErfMayMakeANanOfInfinity) {
  const float gelu = Of(kGeluErf, INFINITY);
  EXPECT_TRUE(std::isnan(gelu) || gelu == INFINITY) << gelu;
  for (Algorithm function :
       {kRelu, kGeluTanh, kSwish, kHardSwish, kMish, kElu, kExp})
    EXPECT_EQ(Of(function, INFINITY), INFINITY) << Name(function);
}

}  // namespace

}  // namespace primcache::test
