// A Python array as a tensor, with no copy.

#ifndef PRIMCACHE_PYTHON_ARRAY_H_
#define PRIMCACHE_PYTHON_ARRAY_H_

#include <string_view>

#include "nanobind/ndarray.h"
#include "primcache/tensor.h"

namespace primcache::python {

namespace nb = nanobind;

// Keeps the array alive. Make it and destroy it with the GIL held.
class Array {
 public:
  // `name` is for the error if `object` is not an array that an op can take.
  Array(nb::handle object, std::string_view name, bool written = false);

  const Tensor& tensor() const { return tensor_; }

 private:
  nb::object object_;
  nb::ndarray<nb::ro> exported_;
  Tensor tensor_;
};

}  // namespace primcache::python

#endif  // PRIMCACHE_PYTHON_ARRAY_H_
