// Tells whether PyTorch's parameters have changed since they were packed.

#ifndef PRIMCACHE_PYTHON_STAMP_H_
#define PRIMCACHE_PYTHON_STAMP_H_

#include <cstddef>

#include "nanobind/nanobind.h"

namespace primcache::python {

struct Stamp {
  // `tensor` may be None.
  void Add(nanobind::handle tensor);
  bool operator==(const Stamp&) const = default;

  // One hash of where the tensors are, and one of what they hold.
  size_t where = 0;
  size_t what = 0;
};

}  // namespace primcache::python

#endif  // PRIMCACHE_PYTHON_STAMP_H_
