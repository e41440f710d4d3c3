#include "support/array.h"

#include <algorithm>
#include <utility>

namespace primcache::test {

void ForEachIndex(const Shape& shape,
                  const std::function<void(const Index&)>& visit) {
  if (std::ranges::count(shape, 0) > 0) return;
  Index index(shape.size());
  for (size_t dim = 1; dim > 0;) {
    visit(index);
    for (dim = shape.size(); dim > 0 && ++index[dim - 1] == shape[dim - 1];
         --dim) {
      index[dim - 1] = 0;
    }
  }
}

Array::Array(Shape sizes, double value) : shape(std::move(sizes)) {
  size_t count = 1;
  for (int64_t size : shape) count *= size;
  values.assign(count, value);
}

Array Array::From(const Shape& sizes,
                  const std::function<double(const Index&)>& make) {
  Array array(sizes);
  size_t next = 0;
  ForEachIndex(sizes,
               [&](const Index& index) { array.values[next++] = make(index); });
  return array;
}

size_t Array::Offset(const Index& index) const {
  const size_t skipped = index.size() - shape.size();
  size_t offset = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    offset = offset * shape[dim] + (shape[dim] == 1 ? 0 : index[skipped + dim]);
  }
  return offset;
}

}  // namespace primcache::test
