// Seeded random tensors in random layouts. They work out where each element
// lies for themselves, so they check primcache's idea of a layout too.

#ifndef PRIMCACHE_TESTS_SUPPORT_SAMPLE_H_
#define PRIMCACHE_TESTS_SUPPORT_SAMPLE_H_

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "primcache/ops.h"
#include "support/array.h"

namespace primcache::test {

// A buffer with an array laid out in it. Bytes that are not the array's hold a
// marker, or zero in a block's padding. It ends at a page that cannot be
// touched.
class Sample {
 public:
  // `layout` is plain, a tag or strided. Values are rounded to `type`.
  Sample(const Array& values, DataType type = DataType::kF32,
         const Layout& layout = {});

  Tensor tensor() { return {bytes_, span_, desc_}; }
  operator Tensor() { return tensor(); }

  // What the buffer holds now.
  Array Read() const;
  // Within `tolerance` times (1 + the expected size), and nothing written
  // outside the tensor. Integers may round either way, and saturate.
  testing::AssertionResult Matches(const Array& expected,
                                   double tolerance = 2e-5) const;

 private:
  TensorDesc desc_;
  std::vector<size_t> offsets_;  // In elements, for each in row-major order.
  size_t span_ = 0;
  std::shared_ptr<void> mapping_;
  uint8_t* bytes_ = nullptr;
  std::vector<bool> marked_;
};

// Random post-ops, and what they do.
struct Fused {
  // `before` is what dst held.
  Array Apply(Array x, const Array& before) const;

  PostOps post_ops;
  std::vector<Array> operands;
};

// Makes random things, and owns the samples that it makes.
class Sampler {
 public:
  explicit Sampler(int seed) : random_(seed) {}

  int64_t Between(int64_t least, int64_t most);
  bool Chance(double probability);
  float Real(double least, double most);
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  Shape Sizes(int64_t rank, int64_t least, int64_t most);
  // `shape` with some sizes made 1.
  Shape Narrowed(Shape shape);
  Array Values(const Shape& shape, double least = -1, double most = 1);
  Layout AnyLayout(const Shape& shape, bool input);

  // In random layouts.
  Sample& Input(const Array& values, DataType type = DataType::kF32);
  Sample& Input(const Shape& shape) { return Input(Values(shape)); }
  Sample& Output(const Shape& shape, DataType type = DataType::kF32);
  Sample& Plain(const Array& values, DataType type = DataType::kF32,
                const Layout& layout = {});
  Sample& Plain(const Shape& shape) { return Plain(Values(shape)); }

  // A few, all continuous, so that rounding cannot flip a result.
  Fused AnyPostOps(const Shape& dst, bool accumulate = true);

  // Whether the first sample gets some NaNs and infinities, if it is of floats.
  bool spoils = false;

  // The samples made so far, to show when a test fails.
  std::string Story();

 private:
  std::mt19937_64 random_;
  std::deque<Sample> samples_;
};

// Runs `trial` with each seed below `count`, until one fails. Every fourth
// sampler spoils.
void ForEachSeed(int count,
                 const std::function<void(Sampler&, Context&)>& trial);

}  // namespace primcache::test

#endif  // PRIMCACHE_TESTS_SUPPORT_SAMPLE_H_
