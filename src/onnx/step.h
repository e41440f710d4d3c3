// What importing makes of a node: steps, which are plain data. A step is one op
// and the element-wise links that follow it. Nothing here depends on the sizes
// of a run's inputs.

#ifndef PRIMCACHE_ONNX_STEP_H_
#define PRIMCACHE_ONNX_STEP_H_

#include <string>
#include <variant>
#include <vector>
#include "onnx/array.h"
#include "onnx/graph.h"
#include "primcache/execute.h"
#include "primcache/primcache.h"

namespace primcache::onnx {

// An element-wise function. A binary one has a value as its operand.
struct Link {
  enum Fit {
    kBroadcasts,
    // The operand may not enlarge the result.
    kOneWay,
    // Nor may it broadcast along the last dim.
    kByColumn,
    // It is a list, with a value for each position along dim 1.
    kByChannel,
  };

  bool commutes() const {
    return operand != kAbsent && fit == kBroadcasts &&
           function.algorithm != Algorithm::kSub &&
           function.algorithm != Algorithm::kDiv &&
           function.algorithm != Algorithm::kSnake;
  }

  PostOpDesc function;
  int operand = kAbsent;
  Fit fit = kBroadcasts;
};

namespace op {

// The links start from the first input.
struct Links {};

// Its inputs are src, the weights and the bias.
struct Layer {
  // For the weights.
  enum { kSrc, kWeights, kBias };

  MathMode math = MathMode::kDefault;
  bool int8 = false;
  // Whether the weights are a constant, and then what it has been packed as.
  bool packs = false;
  Weights packed = {};
};

struct Product : Layer {
  bool turns_src = false;
  bool turns_weights = false;
  bool needs_matrices = false;
};

struct Window {
  enum Padding { kGiven, kValid, kSameUpper, kSameLower };

  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims begin;
  Dims end;
  Padding padding = kGiven;
};

struct Convolution : Layer {
  // Whether it keeps up with ONNX Runtime's when it must read and write planes.
  bool GainsAlone() const;

  Window window;
  // As the model states them.
  Dims filters;
  int64_t groups = 1;
  bool transposed = false;
};

struct Pooling {
  Algorithm algorithm;
  Window window;
  bool counts_padding;
  bool rounds_up;
};

struct Reduction {
  enum Over { kAxes, kImage };

  Algorithm algorithm;
  Over over;
  // If there are none it is over all, unless it `may_idle`.
  Dims axes = {};
  bool keeps_dims = true;
  bool may_idle = false;
};

// Its second input has the sizes, unless there are `factors`.
struct Resize {
  Algorithm algorithm;
  Dims factors;
};

struct Softmax {
  Algorithm algorithm;
  int64_t axis;
  // Whether it is over all the dims from that axis on.
  bool flattens;
};

// Its inputs are src, the scale and the shift.
struct Normalization {
  bool by_instance;
  float epsilon;
  int64_t axis = -1;
};

struct Prelu {};

// They only rearrange. Lists that are no attribute are further inputs.
struct Reshape {
  bool copies_zeros;
};
struct Flatten {
  int64_t axis;
};
struct Squeeze {
  Dims axes;
};
struct Unsqueeze {
  Dims axes;
};
struct Transpose {
  Dims permutation;
};
// A reshape, a transpose of its last two dims, and another reshape.
struct TransposeByReshapes {
  Reshape before;
  Reshape after;
};
struct Slice {};
struct Split {
  int64_t axis;
  Integers sizes;
  int64_t part;
  int64_t parts;
  bool uneven;
};
struct Concat {
  int64_t axis;
};
struct Expand {};
struct Pad {
  enum Mode { kConstant, kEdge, kReflect } mode;
};
struct Gather {
  int64_t axis;
};
struct Where {};

// These are worked out when preparing.
struct Shape {
  int64_t start;
  int64_t end;
};
struct Fill {
  Value::Type type;
  long double number;
};
struct Range {};
struct GatherNd {};
struct Arithmetic {
  enum Function {
    kCast,
    kAdd,
    kSub,
    kMul,
    kDiv,
    kMod,
    kMin,
    kMax,
    kNeg,
    kAbs,
    kSqrt,
    kFloor,
    kCeil,
    kEqual,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
    kAnd,
    kOr,
    kNot,
  };

  Function function;
  Value::Type type;
};

struct RoundToHalf {};

// Its inputs are the queries, the keys, the values, and one for each of
// `roles`.
struct Attention {
  enum Role {
    // Of the scores, by one number.
    kMultiplies,
    kDivides,
    kIsAdded,
    // A boolean that gives the score the `fill`, where it is true or where
    // false.
    kHidesIfTrue,
    kHidesIfFalse,
    // ONNX Runtime's own forms of mask, which add the `fill`.
    kMaskIndex,
  };
  // What a query gives if all its scores are -inf.
  enum Unseen { kNaN, kZero, kUnknown };

  // Any score is lost in rounding beside this.
  static constexpr float kSwallowsScores = -1e30F;

  std::vector<Role> roles = {};
  float fill = 0;
  Unseen unseen = kNaN;
  // Whether the keys come as [..., depth, length].
  bool turned_keys = false;
  // Unless 0, tensors of three dims are [batch, length, heads x depth].
  int64_t heads = 0;
  int64_t key_heads = 0;
  // Unless it is empty, the first input has queries, keys and values of these
  // widths side by side. Zeros stand for thirds.
  Dims widths = {};
  // 0 for one over the root of the depth.
  float scale = 1;
  bool causal = false;
  // That of a softmax that was spelt out.
  int64_t axis = -1;
};

}  // namespace op

using Op =
    std::variant<op::Links, op::Product, op::Convolution, op::Pooling,
                 op::Reduction, op::Resize, op::Softmax, op::Normalization,
                 op::Prelu, op::Reshape, op::Flatten, op::Squeeze,
                 op::Unsqueeze, op::Transpose, op::TransposeByReshapes,
                 op::Slice, op::Split, op::Concat, op::Expand, op::Pad,
                 op::Gather, op::Where, op::Shape, op::Fill, op::Range,
                 op::GatherNd, op::Arithmetic, op::RoundToHalf, op::Attention>;

struct Step {
  // Null unless it is a convolution or a product.
  op::Layer* layer() {
    if (auto* product = std::get_if<op::Product>(&op)) return product;
    return std::get_if<op::Convolution>(&op);
  }
  // Whether it is a layer that makes its group worth taking.
  bool gains() const {
    const auto* const product = std::get_if<op::Product>(&op);
    const auto* const convolution = std::get_if<op::Convolution>(&op);
    return (convolution != nullptr && convolution->GainsAlone()) ||
           (product != nullptr && product->packs);
  }

  // Of the node, for messages.
  std::string name = {};
  Op op = {};
  std::vector<int> inputs = {};
  int output = kAbsent;
  std::vector<Link> links = {};
  // Whether its result is needed while preparing.
  bool early = false;
  // The step is right only if its links start from so many dims or more.
  int least_rank = 0;
};

}  // namespace primcache::onnx

#endif  // PRIMCACHE_ONNX_STEP_H_
