// Random types, scales and zero points. Each op that runs must be right, and
// those that support/must_run.h lists must run.

#include <cmath>
#include <functional>

#include "primcache/primcache.h"
#include "support/must_run.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::any_type_test {
namespace {

using enum DataType;

bool IsUnsigned(DataType type) { return type == kU8 || type == kU4; }

// Small whole numbers, which every type holds.
Array Whole(Sampler& random, const Shape& shape, DataType type) {
  return Array::From(shape, [&](const Index&) {
    return static_cast<double>(random.Between(IsUnsigned(type) ? 0 : -3, 3));
  });
}

// Over the type's whole range, half of them at its ends.
Array Bytes(Sampler& random, const Shape& shape, DataType type) {
  return Array::From(shape, [&](const Index&) {
    const int64_t value = random.Chance(0.5) ? random.Between(0, 255)
                                             : 255 * random.Between(0, 1);
    return static_cast<double>(value - (IsUnsigned(type) ? 0 : 128));
  });
}

// If it is `wide`, bytes are drawn from their whole range.
Sample& AnyInput(Sampler& random, const Shape& shape, DataType type,
                 bool wide = false) {
  const Array values =
      (wide && BitWidth(type) == 8 ? Bytes : Whole)(random, shape, type);
  return random.Chance(0.6) ? random.Plain(values, type)
                            : random.Input(values, type);
}

Sample& AnyOutput(Sampler& random, const Shape& shape, DataType type) {
  const Array values = Whole(random, shape, type);
  return random.Plain(
      values, type,
      random.Chance(0.6) ? Layout() : random.AnyLayout(shape, false));
}

DataType AnyType(Sampler& random) {
  return random.Pick({kF32, kF32, kS8, kU8, kS32, kBf16, kF16});
}

// Often none. The last may have an operand of any type.
Fused SomePostOps(Sampler& random, const Shape& dst, bool accumulate = true) {
  Fused fused =
      random.Chance(0.3) ? random.AnyPostOps(dst, accumulate) : Fused();
  if (random.Chance(0.8)) return fused;
  Sample& operand = AnyInput(random, random.Narrowed(dst), AnyType(random));
  fused.post_ops.emplace_back(random.Pick({Algorithm::kAdd, Algorithm::kMul}),
                              operand.tensor());
  fused.operands.push_back(operand.Read());
  return fused;
}

// Perhaps a scale and a zero point for one tensor, in any shape.
class Parameters {
 public:
  Parameters(Sampler& random, const Shape& shape, bool groups,
             double zero_point_chance = 0.2)
      : shape_(shape) {
    const auto some_of = [&] {
      Shape part =
          random.Chance(0.5) ? Shape(shape.size(), 1) : random.Narrowed(shape);
      for (size_t i = part.size() - 2; groups && i < part.size(); ++i) {
        const int64_t group = random.Pick({1, 1, 2, 16, 32});
        if (part[i] % group == 0) part[i] /= group;
      }
      return part;
    };
    if (random.Chance(0.4)) {
      scales_ = Array::From(some_of(), [&](const Index&) {
        return random.Pick({0.25, 0.5, 2.0, 4.0});
      });
      scale =
          random.Plain(scales_, random.Pick({kF32, kF32, kF32, kBf16, kF16}))
              .tensor();
    }
    if (random.Chance(zero_point_chance)) {
      points_ = Whole(random, some_of(), kU8);
      zero_point =
          random.Plain(points_, random.Pick({kS32, kS32, kS8, kU8})).tensor();
    }
  }

  Array Real(const Array& stored) const {
    return Array::From(shape_, [&](const Index& i) {
      return (stored[i] - At(points_, i)) * At(scales_, i);
    });
  }
  Array Stored(const Array& real) const {
    return Array::From(shape_, [&](const Index& i) {
      return real[i] / At(scales_, i) + At(points_, i);
    });
  }

  ConstTensor scale;
  ConstTensor zero_point;

 private:
  double At(const Array& array, Index index) const {
    for (size_t i = 0; i < index.size(); ++i)
      index[i] = index[i] * array.shape[i] / shape_[i];
    return array[index];
  }

  Shape shape_;
  Array scales_ = Array(Shape(shape_.size(), 1), 1);
  Array points_ = Array(Shape(shape_.size(), 1), 0);
};

class AnyTypes : public testing::Test {
 protected:
  void TearDown() override { EXPECT_GT(ran_, 0); }

  void Check(const absl::Status& status, const Sample& dst,
             const Array& expected, double tolerance = 1e-4) {
    if (!status.ok()) {
      EXPECT_TRUE(MayBeRefused(status));
      return;
    }
    ++ran_;
    EXPECT_TRUE(dst.Matches(expected, tolerance));
  }

  using Product = std::function<Array(const Array&, const Array&)>;
  using Call =
      std::function<absl::Status(const ConstTensor&, const ConstTensor&,
                                 const Tensor&, const LinearOptions&)>;

  void CheckProduct(Sampler& random, const Shape& src_shape,
                    const Shape& weights_shape, bool matmul,
                    const Product& product, const Call& call) {
    const DataType src_type =
        random.Pick({kU8, kS8, kU8, kF32, random.Pick({kBf16, kF16})});
    const bool half = BitWidth(src_type) == 16;
    const DataType weights_type =
        half ? random.Pick({src_type, src_type, src_type, kS8, kU4})
        : src_type == kF32
            ? random.Pick({kF32, kS8, kU8, kS4, kU4, kF16, kBf16})
            : random.Pick({kS8, kS8, kS8, kS8, kU8, kS4});
    // A weight of 0 would make a NaN of an infinity, or be left out by its zero
    // point.
    random.spoils &= weights_type == src_type;
    const bool wide = BitWidth(src_type) == 8 && random.Chance(0.7);
    Sample& src = AnyInput(random, src_shape, src_type, wide);
    Sample& weights = AnyInput(random, weights_shape, weights_type, wide);
    const Parameters of_src(random, src_shape, matmul);
    const Parameters of_weights(random, weights_shape, matmul);
    Array real =
        product(of_src.Real(src.Read()), of_weights.Real(weights.Read()));
    const Parameters of_dst(random, real.shape, matmul, 0.1);
    Sample& dst = AnyOutput(random, real.shape,
                            half ? random.Pick({src_type, kF32})
                                 : random.Pick({kF32, kF32, kS32, kS8, kU8}));
    LinearOptions options = {.quantization = {of_src.scale, of_weights.scale,
                                              of_dst.scale, of_src.zero_point,
                                              of_weights.zero_point,
                                              of_dst.zero_point}};
    if (random.Chance(0.4)) {
      const DataType type = random.Pick({kF32, kF32, kS32, kS8, kBf16});
      Sample& bias =
          AnyInput(random, {matmul ? real.shape.back() : real.shape[1]}, type);
      options.bias = bias.tensor();
      real = matmul ? reference::Binary(Algorithm::kAdd, real, bias.Read())
                    : reference::AddChannelBias(real, bias.Read());
    }
    const Fused fused = SomePostOps(random, real.shape);
    options.post_ops = fused.post_ops;
    const Array expected = of_dst.Stored(fused.Apply(real, dst.Read()));
    const ConstTensor given = weights.tensor();
    const Weights registered(given);
    Check(call(src.tensor(), random.Chance(0.5) ? registered : given, dst,
               options),
          dst, expected, half ? 2e-2 : 1e-3);
  }

 private:
  int ran_ = 0;
};

TEST_F(AnyTypes, MatmulAgreesOrRefuses) {
  ForEachSeed(400, [&](Sampler& random, Context& context) {
    const int64_t inner = random.Pick({1, 3, 4, 17, 32, 64});
    Shape src = {random.Pick({1, 3, 8, 32}), inner};
    Shape weights = {inner, random.Pick({1, 2, 5, 6, 16, 32, 35})};
    if (random.Chance(0.3)) {
      src.insert(src.begin(), 2);
      weights.insert(weights.begin(), random.Between(1, 2));
    }
    CheckProduct(random, src, weights, true, reference::Matmul,
                 [&](const auto&... arguments) {
                   return Matmul(context, arguments...);
                 });
  });
}

TEST_F(AnyTypes, InnerProductAgreesOrRefuses) {
  ForEachSeed(200, [&](Sampler& random, Context& context) {
    Shape src = random.Sizes(2, 1, random.Pick({2, 20}));
    if (random.Chance(0.3)) src.push_back(random.Between(1, 3));
    Shape weights = src;
    weights[0] = random.Pick({1, 6, 16});
    CheckProduct(random, src, weights, false, reference::InnerProduct,
                 [&](const auto&... arguments) {
                   return InnerProduct(context, arguments...);
                 });
  });
}

TEST_F(AnyTypes, ConvolutionsAgreeOrRefuse) {
  ForEachSeed(400, [&](Sampler& random, Context& context) {
    const bool forward = random.Chance(0.5);
    const int64_t groups = random.Pick({1, 1, 2, 8});
    const int64_t spatial = random.Between(1, 2);
    Shape src = {random.Between(1, 2), groups * random.Pick({1, 2, 4, 8})};
    Shape weights = {groups * random.Pick({1, 3, 8}), src[1] / groups};
    for (int64_t size : random.Sizes(spatial, 1, 5)) {
      src.push_back(size);
      weights.push_back(random.Between(1, std::min<int64_t>(size, 3)));
    }
    const Shape pad(spatial, random.Between(0, (weights[2] - 1) / 2 *
                                                   ((weights.back() - 1) / 2)));
    const reference::Window window = {random.Sizes(spatial, 1, 2),
                                      Shape(spatial, 1), pad, pad};
    CheckProduct(
        random, src, weights, false,
        [&](const Array& x, const Array& w) {
          return (forward ? reference::Convolution : reference::Deconvolution)(
              x, w, window, groups);
        },
        [&](const ConstTensor& x, const ConstTensor& w, const Tensor& y,
            const LinearOptions& options) {
          return (forward ? Convolution : Deconvolution)(
              context, x, w, y,
              {.bias = options.bias,
               .strides = window.strides,
               .pad_begin = pad,
               .groups = groups,
               .post_ops = options.post_ops,
               .quantization = options.quantization});
        });
  });
}

TEST_F(AnyTypes, ReorderAgreesOrRefuses) {
  ForEachSeed(300, [&](Sampler& random, Context& context) {
    const Shape shape =
        random.Sizes(random.Between(1, 4), 1, random.Pick({3, 9}));
    Sample& src = AnyInput(random, shape, AnyType(random), /*wide=*/true);
    Sample& dst = AnyOutput(random, shape, AnyType(random));
    const Parameters of_src(random, shape, false);
    const Parameters of_dst(random, shape, false);
    Fused fused;
    if (random.Chance(0.2))
      fused.post_ops.emplace_back(Algorithm::kAccumulate,
                                  random.Pick({1.0F, 2.0F}));
    const Array expected =
        of_dst.Stored(fused.Apply(of_src.Real(src.Read()), dst.Read()));
    Check(Reorder(context, src, dst,
                  {fused.post_ops,
                   {.src_scale = of_src.scale,
                    .dst_scale = of_dst.scale,
                    .src_zero_point = of_src.zero_point,
                    .dst_zero_point = of_dst.zero_point}}),
          dst, expected);
  });
}

TEST_F(AnyTypes, BinaryAgreesOrRefuses) {
  ForEachSeed(200, [&](Sampler& random, Context& context) {
    const Shape shape =
        random.Sizes(random.Between(1, 4), 1, random.Pick({3, 9}));
    const Shape narrow = random.Narrowed(shape);
    Sample& first = AnyInput(random, shape, AnyType(random), /*wide=*/true);
    Sample& second = AnyInput(random, narrow, AnyType(random));
    Sample& dst = AnyOutput(random, shape, AnyType(random));
    const Parameters of_first(random, shape, false, 0);
    const Parameters of_second(random, narrow, false, 0);
    const Algorithm algorithm = random.Pick(
        {Algorithm::kAdd, Algorithm::kMul, Algorithm::kMax, Algorithm::kLess});
    const Fused fused = SomePostOps(random, shape);
    const Array expected =
        fused.Apply(reference::Binary(algorithm, of_first.Real(first.Read()),
                                      of_second.Real(second.Read())),
                    dst.Read());
    Check(Binary(context, algorithm, first, second, dst,
                 {fused.post_ops, of_first.scale, of_second.scale}),
          dst, expected);
  });
}

TEST_F(AnyTypes, SoftmaxAndNormalizationsAgreeOrRefuse) {
  ForEachSeed(200, [&](Sampler& random, Context& context) {
    const Shape shape = {random.Between(1, 3), 2 * random.Between(1, 8),
                         random.Between(2, 20)};
    Sample& src = AnyInput(random, shape, AnyType(random));
    Sample& dst = AnyOutput(random, shape, AnyType(random));
    const Parameters of_dst(random, shape, false, 0);
    const Fused fused = SomePostOps(random, shape, false);
    const NormalizationOptions options = {
        .epsilon = 1,
        .post_ops = fused.post_ops,
        .quantization = {.dst_scale = of_dst.scale}};
    NormalizationOptions in_groups = options;
    in_groups.groups = 2;
    const auto check = [&](const absl::Status& status,
                           const std::function<Index(const Index&)>& set_of) {
      Check(status, dst,
            of_dst.Stored(
                fused.Apply(reference::Normalize(src.Read(), set_of, 1), {})));
    };
    const auto axis = static_cast<int>(random.Between(0, 2));
    Check(Softmax(context, src, dst,
                  {.axis = axis,
                   .post_ops = fused.post_ops,
                   .quantization = options.quantization}),
          dst,
          of_dst.Stored(
              fused.Apply(reference::Softmax(src.Read(), axis, false), {})));
    check(LayerNormalization(context, src, dst, options),
          [](const Index& i) { return Index{i[0], i[1]}; });
    check(GroupNormalization(context, src, dst, in_groups),
          [&](const Index& i) { return Index{i[0], 2 * i[1] / shape[1]}; });
    check(BatchNormalization(context, src, dst, options),
          [](const Index& i) { return Index{i[1]}; });
  });
}

TEST_F(AnyTypes, TheOtherOpsAgreeOrRefuse) {
  using enum Algorithm;
  ForEachSeed(100, [&](Sampler& random, Context& context) {
    const Shape shape = {random.Between(1, 2), 2 * random.Between(1, 10),
                         random.Between(2, 6)};
    const DataType type = AnyType(random);
    const DataType dst_type = random.Chance(0.6) ? type : AnyType(random);
    const bool wide = random.Chance(0.5);
    Sample& src = AnyInput(random, shape, type, wide);
    Sample& other = AnyInput(random, shape,
                             random.Chance(0.6) ? type : AnyType(random), wide);
    const Array x = src.Read();
    const Array y = other.Read();
    const auto check =
        [&](const Array& expected,
            const std::function<absl::Status(const Tensor&)>& op) {
          Sample& dst = AnyOutput(random, expected.shape, dst_type);
          Check(op(dst), dst, expected);
        };
    const auto check_fused =
        [&](const Array& result,
            const std::function<absl::Status(const Tensor&, const PostOps&)>&
                op) {
          Sample& dst = AnyOutput(random, result.shape, dst_type);
          const Fused fused = SomePostOps(random, result.shape);
          const Array expected = fused.Apply(result, dst.Read());
          Check(op(dst, fused.post_ops), dst, expected);
        };
    const Algorithm function =
        random.Pick({kRelu, kLinear, kClip, kAbs, kSquare, kTanh});
    check_fused(reference::Map(x,
                               [&](double value) {
                                 return reference::Function(function, value,
                                                            0.5, 2);
                               }),
                [&](const Tensor& dst, const PostOps& after) {
                  return Eltwise(context, src, dst, {function, 0.5F, 2}, after);
                });
    const Algorithm pool =
        random.Pick({kMaxPool, kAveragePool, kAveragePoolWithPadding});
    check_fused(reference::Pooling(pool, x, {2}, {{2}, {1}, {1}, {1}}),
                [&](const Tensor& dst, const PostOps& after) {
                  return Pooling(context, src, dst,
                                 {.algorithm = pool,
                                  .kernel = {2},
                                  .strides = {2},
                                  .pad_begin = {1},
                                  .post_ops = after});
                });
    const Algorithm reduction =
        random.Pick({kReduceMax, kReduceMin, kReduceSum, kReduceMean});
    const Shape reduced = random.Narrowed(shape);
    check_fused(reference::Reduce(reduction, x, reduced, 2, 0),
                [&](const Tensor& dst, const PostOps& after) {
                  return Reduction(context, reduction, src, dst,
                                   {.post_ops = after});
                });
    const Algorithm sampling = random.Pick({kNearest, kInterpolate});
    check_fused(
        reference::Resample(sampling, x, {shape[0], shape[1], 2 * shape[2]}),
        [&](const Tensor& dst, const PostOps& after) {
          return Resampling(context, sampling, src, dst, after);
        });
    const ConstTensor both[] = {src.tensor(), other.tensor()};
    check(reference::Binary(kSub, x, y),
          [&](const Tensor& dst) { return Sum(context, both, dst, {1, -1}); });
    check(reference::Concat({x, y}, 1),
          [&](const Tensor& dst) { return Concat(context, both, dst, 1); });
    check(reference::Shuffle(x, 2, 1),
          [&](const Tensor& dst) { return Shuffle(context, src, dst, 2); });
    check(Array::From(
              shape,
              [&](const Index& i) { return x[i] > 0 ? x[i] : x[i] * y[i]; }),
          [&](const Tensor& dst) { return Prelu(context, src, other, dst); });
  });
}

}  // namespace
}  // namespace primcache::test::any_type_test
