// A dense array of doubles: what reference results are computed in.

#ifndef PRIMCACHE_TESTS_SUPPORT_ARRAY_H_
#define PRIMCACHE_TESTS_SUPPORT_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace primcache::test {

using Shape = std::vector<int64_t>;
using Index = std::vector<int64_t>;

// In row-major order.
void ForEachIndex(const Shape& shape,
                  const std::function<void(const Index&)>& visit);

struct Array {
  Array() = default;
  explicit Array(Shape sizes, double value = 0);
  static Array From(const Shape& sizes,
                    const std::function<double(const Index&)>& make);

  int rank() const { return static_cast<int>(shape.size()); }
  // Broadcasts as NumPy does: `index` may have more dims than the array, and
  // any value along a dim of size 1.
  size_t Offset(const Index& index) const;
  double operator[](const Index& index) const { return values[Offset(index)]; }
  double& operator[](const Index& index) { return values[Offset(index)]; }

  Shape shape;
  std::vector<double> values;
};

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_ARRAY_H_
