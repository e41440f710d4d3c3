// The reference for RNN, LSTM and GRU.

#include <cmath>

#include "support/reference.h"

namespace primcache::test::reference {
namespace {

using Vector = std::vector<double>;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// One layer, in one direction, for one item of the batch.
struct Cell {
  double Dot(const Array& weights, const Vector& x, int64_t gate,
             int64_t unit) const {
    double sum = 0;
    for (int64_t i = 0; i < std::ssize(x); ++i)
      sum += x[i] * weights[{layer, way, i, gate, unit}];
    return sum;
  }
  double FromInput(const Vector& x, int64_t gate, int64_t unit) const {
    return Dot(net.weights, x, gate, unit) + net.bias[{layer, way, gate, unit}];
  }
  double Gate(const Vector& x, const Vector& h, int64_t gate,
              int64_t unit) const {
    return FromInput(x, gate, unit) + Dot(net.state_weights, h, gate, unit);
  }

  // The gates are input, forget, candidate and output.
  double Lstm(const Vector& x, const Vector& h, int64_t unit) const {
    double& c = net.cell_state[{layer, way, item, unit}];
    const auto peep = [&](int64_t gate) {
      return net.peephole.values.empty()
                 ? 0
                 : c * net.peephole[{layer, way, gate, unit}];
    };
    c = Sigmoid(Gate(x, h, 1, unit) + peep(1)) * c +
        Sigmoid(Gate(x, h, 0, unit) + peep(0)) * std::tanh(Gate(x, h, 2, unit));
    return Sigmoid(Gate(x, h, 3, unit) + peep(2)) * std::tanh(c);
  }

  // The gates are update, reset and candidate.
  double Gru(const Vector& x, const Vector& h, int64_t unit) const {
    double recalled = 0;
    if (net.cell == Algorithm::kGru) {
      Vector reset = h;
      for (int64_t i = 0; i < std::ssize(h); ++i)
        reset[i] *= Sigmoid(Gate(x, h, 1, i));
      recalled = Dot(net.state_weights, reset, 2, unit);
    } else {
      recalled =
          Sigmoid(Gate(x, h, 1, unit)) * (Dot(net.state_weights, h, 2, unit) +
                                          net.bias[{layer, way, 3, unit}]);
    }
    const double kept = Sigmoid(Gate(x, h, 0, unit));
    return kept * h[unit] +
           (1 - kept) * std::tanh(FromInput(x, 2, unit) + recalled);
  }

  Vector Step(const Vector& x) const {
    double* const state = &net.state[{layer, way, item, 0}];
    const Vector h(state, state + net.state.shape[3]);
    Vector next(net.weights.shape[4]);
    for (int64_t unit = 0; unit < std::ssize(next); ++unit) {
      next[unit] = net.cell == Algorithm::kVanillaRnn
                       ? Function(net.activation, Gate(x, h, 0, unit), 0, 0)
                   : net.cell == Algorithm::kLstm ? Lstm(x, h, unit)
                                                  : Gru(x, h, unit);
    }
    for (int64_t i = 0; i < std::ssize(h); ++i) {
      state[i] = net.projection.values.empty() ? next[i] : 0;
      for (int64_t unit = 0;
           !net.projection.values.empty() && unit < std::ssize(next); ++unit) {
        state[i] += next[unit] * net.projection[{layer, way, unit, i}];
      }
    }
    return {state, state + h.size()};
  }

  Recurrent& net;
  int64_t layer;
  int64_t way;
  int64_t item;
};

}  // namespace

Array Recurrent::Run(const Array& src) {
  const int64_t steps = src.shape[0];
  const int64_t output = state.shape[3];
  const bool concatenated = direction == Direction::kBothConcatenated;
  Array dst({steps, src.shape[1], concatenated ? 2 * output : output});
  // Each direction is a stack of layers of its own.
  ForEachIndex({weights.shape[1], src.shape[1], steps}, [&](const Index& i) {
    const int64_t way = i[0];
    const int64_t time =
        way == 1 || direction == Direction::kBackward ? steps - 1 - i[2] : i[2];
    const double* const first = src.values.data() + src.Offset({time, i[1], 0});
    Vector x(first, first + src.shape[2]);
    for (int64_t layer = 0; layer < weights.shape[0]; ++layer)
      x = Cell{*this, layer, way, i[1]}.Step(x);
    for (int64_t unit = 0; unit < output; ++unit)
      dst[{time, i[1], concatenated ? way * output + unit : unit}] += x[unit];
  });
  return dst;
}

}  // namespace primcache::test::reference
