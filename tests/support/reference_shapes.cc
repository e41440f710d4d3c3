// The reference for ops that gather, move or normalize elements.

#include <algorithm>
#include <cmath>
#include <map>

#include "support/reference.h"

namespace primcache::test::reference {

Array Normalize(const Array& src,
                const std::function<Index(const Index&)>& set_of,
                double epsilon, bool rms) {
  struct Moments {
    double count = 0;
    double sum = 0;
    double squares = 0;
  };
  std::map<Index, Moments> sets;
  ForEachIndex(src.shape, [&](const Index& i) {
    Moments& set = sets[set_of(i)];
    set = {set.count + 1, set.sum + src[i], set.squares + src[i] * src[i]};
  });
  return Array::From(src.shape, [&](const Index& i) {
    const Moments& set = sets[set_of(i)];
    const double mean = rms ? 0 : set.sum / set.count;
    return (src[i] - mean) /
           std::sqrt(set.squares / set.count - mean * mean + epsilon);
  });
}

Array Concat(const std::vector<Array>& sources, int axis) {
  Shape shape = sources[0].shape;
  for (size_t i = 1; i < sources.size(); ++i)
    shape[axis] += sources[i].shape[axis];
  return Array::From(shape, [&](Index index) {
    auto source = sources.begin();
    while (index[axis] >= source->shape[axis])
      index[axis] -= source++->shape[axis];
    return (*source)[index];
  });
}

Array Reduce(Algorithm algorithm, const Array& src, const Shape& dst, double p,
             double epsilon) {
  using enum Algorithm;
  Array result(dst);
  std::vector<std::vector<double>> sets(result.values.size());
  ForEachIndex(src.shape, [&](const Index& i) {
    sets[result.Offset(i)].push_back(src[i]);
  });
  std::ranges::transform(
      sets, result.values.begin(), [&](const std::vector<double>& set) {
        double sum = 0;
        double product = 1;
        double powers = 0;
        for (double value : set) {
          sum += value;
          product *= value;
          powers += std::pow(std::abs(value), p);
        }
        if (std::isnan(powers)) return powers;
        switch (algorithm) {
          case kReduceMax:
            return std::ranges::max(set);
          case kReduceMin:
            return std::ranges::min(set);
          case kReduceMean:
            return sum / static_cast<double>(set.size());
          case kReduceSum:
            return sum;
          case kReduceProduct:
            return product;
          case kReduceNorm:
            return std::pow(powers + epsilon, 1 / p);
          case kReduceNormFloored:
            return std::pow(std::max(powers, epsilon), 1 / p);
          case kReducePower:
            return powers + epsilon;
          default:
            return std::max(powers, epsilon);
        }
      });
  return result;
}

Array Resample(Algorithm algorithm, const Array& src, const Shape& dst) {
  // Both kinds are separable, so this resamples one dim after another.
  Array result = src;
  for (int dim = 2; dim < src.rank(); ++dim) {
    Shape shape = result.shape;
    shape[dim] = dst[dim];
    const auto size = static_cast<double>(src.shape[dim]);
    result = Array::From(shape, [&](Index index) {
      const double centre = (static_cast<double>(index[dim]) + 0.5) * size /
                            static_cast<double>(dst[dim]);
      const auto at = [&](double place) {
        index[dim] = static_cast<int64_t>(std::clamp(place, 0.0, size - 1));
        return result[index];
      };
      if (algorithm == Algorithm::kNearest) return at(std::floor(centre));
      // As in PyTorch, a pixel with no share still passes on a NaN.
      const double place = std::max(centre - 0.5, 0.0);
      const double left = std::floor(place);
      return (1 - (place - left)) * at(left) + (place - left) * at(left + 1);
    });
  }
  return result;
}

Array Lrn(const Array& src, bool across, int64_t size, double alpha,
          double beta, double k) {
  Shape window(src.rank(), across ? 1 : size);
  window[0] = 1;
  window[1] = across ? size : 1;
  const auto count = static_cast<double>(Array(window).values.size());
  return Array::From(src.shape, [&](const Index& centre) {
    double squares = 0;
    ForEachIndex(window, [&](Index at) {
      for (int dim = 0; dim < src.rank(); ++dim) {
        at[dim] += centre[dim] - window[dim] / 2;
        if (at[dim] < 0 || at[dim] >= src.shape[dim]) return;
      }
      squares += src[at] * src[at];
    });
    return src[centre] / std::pow(k + alpha * squares / count, beta);
  });
}

Array Shuffle(const Array& src, int64_t groups, int axis) {
  return Array::From(src.shape, [&](Index index) {
    index[axis] = index[axis] % groups * (src.shape[axis] / groups) +
                  index[axis] / groups;
    return src[index];
  });
}

}  // namespace primcache::test::reference
