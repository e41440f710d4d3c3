// Each op from its definition, as plain loops in double precision. Nothing here
// uses oneDNN or any of primcache's code.

#ifndef PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_
#define PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_

#include <functional>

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

}  // namespace primcache::test::reference

#endif  // PRIMCACHE_TESTS_SUPPORT_REFERENCE_H_
