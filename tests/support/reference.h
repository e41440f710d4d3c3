// Each op from its definition, as plain loops in double precision. Nothing here
// uses oneDNN or any of primcache's code.

#ifndef PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_
#define PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_

#include <functional>
#include <vector>

#include "primcache/signature.h"
#include "support/array.h"

namespace primcache::test::reference {

double Function(Algorithm algorithm, double x, double alpha, double beta);
double Binary(Algorithm algorithm, double a, double b);

Array Map(const Array& x, const std::function<double(double)>& function);
// Both broadcast.
Array Binary(Algorithm algorithm, const Array& a, const Array& b);

Array Matmul(const Array& src, const Array& weights);
Array InnerProduct(const Array& src, const Array& weights);
Array Softmax(const Array& src, int axis, bool log);
// Adds bias[c] along dim 1.
Array AddChannelBias(Array x, const Array& bias);

struct Window {
  Shape strides;
  Shape dilations;
  Shape pad_begin;
  Shape pad_end;
};

// Weights are [OC, IC / groups, ...].
Array Convolution(const Array& src, const Array& weights, const Window& window,
                  int64_t groups);

Array Deconvolution(const Array& src, const Array& weights,
                    const Window& window, int64_t groups);
Array Pooling(Algorithm algorithm, const Array& src, const Shape& kernel,
              const Window& window);

// Elements with the same `set_of` their index are normalized together.
Array Normalize(const Array& src,
                const std::function<Index(const Index&)>& set_of,
                double epsilon, bool rms = false);
Array Concat(const std::vector<Array>& sources, int axis);
Array Reduce(Algorithm algorithm, const Array& src, const Shape& dst, double p,
             double epsilon);
Array Resample(Algorithm algorithm, const Array& src, const Shape& dst);
Array Lrn(const Array& src, bool across, int64_t size, double alpha,
          double beta, double k);
Array Shuffle(const Array& src, int64_t groups, int axis);

// Shaped as the op takes them. The states are updated; the peephole and the
// projection are empty if there are none.
struct Recurrent {
  Array Run(const Array& src);

  Algorithm cell = Algorithm::kVanillaRnn;
  Algorithm activation = Algorithm::kTanh;
  Direction direction = Direction::kForward;
  Array weights;
  Array state_weights;
  Array bias;
  Array peephole;
  Array projection;
  Array state;
  Array cell_state;
};

}  // namespace primcache::test::reference

#endif  // PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_
