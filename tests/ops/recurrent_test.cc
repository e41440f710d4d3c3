#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::recurrent_test {
namespace {

TEST(Rnn, AgreesWithPlainLoops) {
  ForEachSeed(150, [](Sampler& random, Context& context) {
    using enum Algorithm;
    reference::Recurrent net;
    net.cell =
        random.Pick({kVanillaRnn, kLstm, kLstm, kGru, kGruLinearBeforeReset});
    net.activation = net.cell == kVanillaRnn
                         ? random.Pick({kRelu, kTanh, kLogistic})
                         : kNone;
    net.direction = static_cast<Direction>(random.Between(0, 3));
    const bool lstm = net.cell == kLstm;
    const bool projected = lstm && random.Chance(0.3);
    const int64_t layers = random.Between(1, 2);
    const int64_t ways = net.direction >= Direction::kBothConcatenated ? 2 : 1;
    const int64_t gates = net.cell == kVanillaRnn ? 1 : lstm ? 4 : 3;
    const int64_t batch = random.Between(1, 3);
    const int64_t hidden = random.Pick({1, 3, 8, 17});
    const int64_t output = projected ? random.Between(1, 9) : hidden;
    const int64_t input = layers > 1 ? output : random.Between(1, 9);

    const auto give = [&](Array& known, const Shape& shape) -> ConstTensor {
      Sample& sample = random.Input(random.Values(shape, -0.5, 0.5));
      known = sample.Read();
      return sample.tensor();
    };
    Sample& src = random.Input(Shape{random.Between(1, 4), batch, input});
    const ConstTensor weights =
        give(net.weights, {layers, ways, input, gates, hidden});
    const ConstTensor state_weights =
        give(net.state_weights, {layers, ways, output, gates, hidden});
    RnnOptions options = {net.direction, net.activation};
    net.bias = Array(
        {layers, ways, net.cell == kGruLinearBeforeReset ? 4 : gates, hidden});
    net.state = Array({layers, ways, batch, output});
    net.cell_state = Array({layers, ways, batch, hidden});
    if (random.Chance(0.7)) options.bias = give(net.bias, net.bias.shape);
    if (lstm && random.Chance(0.3))
      options.peephole = give(net.peephole, {layers, ways, 3, hidden});
    if (projected)
      options.projection = give(net.projection, {layers, ways, hidden, output});
    if (random.Chance(0.6)) {
      options.src_state = give(net.state, net.state.shape);
      if (lstm) options.src_cell = give(net.cell_state, net.cell_state.shape);
    }
    const Array expected = net.Run(src.Read());
    Sample& dst = random.Output(expected.shape);
    Sample& state = random.Output(net.state.shape);
    Sample& cell_state = random.Output(net.cell_state.shape);
    const bool final_state = random.Chance(0.6);
    if (final_state) options.dst_state = state;
    if (final_state && lstm) options.dst_cell = cell_state;

    if (random.Chance(0.5)) {
      ASSERT_OK(Rnn(context, net.cell, src, Weights(weights),
                    Weights(state_weights), dst, options));
    } else {
      ASSERT_OK(
          Rnn(context, net.cell, src, weights, state_weights, dst, options));
    }
    EXPECT_TRUE(dst.Matches(expected));
    EXPECT_TRUE(!final_state || state.Matches(net.state));
    EXPECT_TRUE(!final_state || !lstm || cell_state.Matches(net.cell_state));
  });
}

}  // namespace
}  // namespace primcache::test::recurrent_test
