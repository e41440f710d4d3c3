// The typed ops. Each call finds its op's plan in the cache, or compiles one,
// and runs the plan on the caller's buffers. docs/ops.md has the formulas and
// output sizes.
//
// All are thread-safe. If an op is refused, the status says why, and the call
// has written no output and changed nothing in the cache. An output must not
// overlap another tensor. The exception is an op that "may run in place", whose
// dst may be exactly the same tensor as its src.

#ifndef PRIMCACHE_OPS_H_
#define PRIMCACHE_OPS_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "primcache/context.h"
#include "primcache/signature.h"
#include "primcache/tensor.h"

namespace primcache {
#pragma GCC visibility push(default)

// A step that an op applies to its result before storing it.
class PostOp {
 public:
  // An eltwise algorithm, or kAccumulate with its scale as alpha. If alpha or
  // beta is left out, it takes the algorithm's default from docs/ops.md.
  PostOp(Algorithm algorithm, float alpha, float beta)
      : desc_{algorithm, alpha, beta} {}
  PostOp(Algorithm algorithm, float alpha)
      : PostOp(algorithm, alpha, UsualParameters(algorithm).beta) {}
  PostOp(Algorithm algorithm) : desc_(UsualParameters(algorithm)) {}
  // A binary algorithm. `operand` is broadcast to dst.
  PostOp(Algorithm algorithm, const ConstTensor& operand)
      : desc_{algorithm}, operand_(operand) {}

  const PostOpDesc& desc() const { return desc_; }
  const ConstTensor& operand() const { return operand_; }

 private:
  static constexpr PostOpDesc UsualParameters(Algorithm algorithm) {
    switch (algorithm) {
      case Algorithm::kHardSigmoid:
      case Algorithm::kHardSwish:
        return {algorithm, 1.0F / 6, 0.5F};
      case Algorithm::kClip:
        return {algorithm, 0, 1};
      case Algorithm::kPow:
        return {algorithm, 1, 1};
      case Algorithm::kAccumulate:
      case Algorithm::kElu:
      case Algorithm::kLinear:
      case Algorithm::kSoftRelu:
      case Algorithm::kSwish:
        return {algorithm, 1, 0};
      default:
        return {algorithm, 0, 0};
    }
  }

  PostOpDesc desc_;
  ConstTensor operand_;
};

// Post-ops are applied in order. A list of up to four needs no allocation.
using PostOps = absl::InlinedVector<PostOp, 4>;

// A quantized value q represents scale x (q - zero point). Each scale and zero
// point either has one element, or has the same rank as the tensor that it
// applies to, with each dim equal to 1 or to that tensor's dim. For weights, a
// 1-D tensor gives one value for each output channel. For a matmul's weights,
// the shape [K / group, N] gives values for each group of rows. docs/ops.md
// lists the shapes and types that are allowed.
struct Quantization {
  ConstTensor src_scale = {};
  ConstTensor weights_scale = {};
  ConstTensor dst_scale = {};
  ConstTensor src_zero_point = {};
  ConstTensor weights_zero_point = {};
  ConstTensor dst_zero_point = {};
};

struct LinearOptions {
  ConstTensor bias = {};
  PostOps post_ops = {};
  Quantization quantization = {};
  MathMode math = MathMode::kDefault;
  // Quantizes each row of a float src to 8 bits as the op runs, and multiplies
  // in integers, on a CPU. Give it one matrix of registered float weights: it
  // quantizes them itself, and stays in float where int8 would harm the layer.
  // It also takes s8 weights and their weights_scale from QuantizeWeights(),
  // which are less accurate. See docs/narrow-types.md.
  bool dynamic_int8 = false;
};

// Rounds a matrix of float `weights` to the s8 `values`, which have the same
// dims. `scales` gets an f32 for each position along `output_dim`: that is 1
// for a matmul's weights, and 0 for an inner product's. All are in host memory.
absl::Status QuantizeWeights(const ConstTensor& weights, int output_dim,
                             const Tensor& values, const Tensor& scales);

// dst[..., M, N] = src[..., M, K] x weights[..., K, N] + bias. Batch dims and
// the bias broadcast as in NumPy. Layout::Transposed() transposes a tensor.
absl::Status Matmul(Context& context, const ConstTensor& src,
                    const ConstTensor& weights, const Tensor& dst);
absl::Status Matmul(Context& context, const ConstTensor& src,
                    const ConstTensor& weights, const Tensor& dst,
                    const LinearOptions& options);

// dst[N, OC] = src[N, IC, ...] . weights[OC, IC, ...] + bias[OC].
absl::Status InnerProduct(Context& context, const ConstTensor& src,
                          const ConstTensor& weights, const Tensor& dst,
                          const LinearOptions& options = {});

// Each Dims field has one value for each spatial dim, or a single value for all
// of them, or is empty.
struct ConvolutionOptions {
  ConstTensor bias = {};
  Dims strides = {};    // 1 if empty.
  Dims dilations = {};  // 1 (no dilation) if empty.
  Dims pad_begin = {};  // 0 if empty.
  Dims pad_end = {};    // The same as pad_begin if empty.
  int64_t groups = 1;
  PostOps post_ops = {};
  Quantization quantization = {};
  MathMode math = MathMode::kDefault;
  // As in LinearOptions, for a 1x1 Convolution() with no groups and no padding.
  bool dynamic_int8 = false;
};

// Convolves src[N, IC, ...] into dst[N, OC, ...], over 1 to 3 spatial dims.
// The shape of the weights is either [OC, IC / groups, ...] or
// [groups, OC / groups, IC / groups, ...].
absl::Status Convolution(Context& context, const ConstTensor& src,
                         const ConstTensor& weights, const Tensor& dst,
                         const ConvolutionOptions& options = {});

// A transposed convolution. The weights have the same shape as for a
// Convolution() from src's channels to dst's channels. To get a framework's
// output padding, subtract it from pad_end.
absl::Status Deconvolution(Context& context, const ConstTensor& src,
                           const ConstTensor& weights, const Tensor& dst,
                           const ConvolutionOptions& options = {});

// The Dims fields work as in ConvolutionOptions, so strides default to 1, not
// to the window size.
struct PoolingOptions {
  Algorithm algorithm = Algorithm::kMaxPool;
  Dims kernel = {};
  Dims strides = {};
  Dims dilations = {};
  Dims pad_begin = {};
  Dims pad_end = {};
  PostOps post_ops = {};
};

absl::Status Pooling(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PoolingOptions& options);

// Applies an eltwise `function` to each element, such as Algorithm::kRelu or
// {Algorithm::kClip, 0, 6}. May run in place.
absl::Status Eltwise(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PostOp& function,
                     const PostOps& post_ops = {});

struct SoftmaxOptions {
  int64_t axis = -1;  // A negative axis counts from the end.
  bool log = false;
  PostOps post_ops = {};
  Quantization quantization = {};  // dst_scale only.
};

// Softmax or log-softmax along one axis. May run in place.
absl::Status Softmax(Context& context, const ConstTensor& src,
                     const Tensor& dst, const SoftmaxOptions& options = {});

struct ReorderOptions {
  PostOps post_ops = {};  // kAccumulate only.
  Quantization quantization = {};
};

// Copies src to dst, converting its layout and type. Integers saturate.
absl::Status Reorder(Context& context, const ConstTensor& src,
                     const Tensor& dst, const ReorderOptions& options = {});

// dst = scale x (src - mean) / sqrt(variance + epsilon) + shift. If the mean
// and variance are left out, they are computed from src. The scale, shift, mean
// and variance are all f32. With `rms`, the mean is not subtracted.
struct NormalizationOptions {
  ConstTensor scale = {};
  ConstTensor shift = {};
  ConstTensor mean = {};
  ConstTensor variance = {};
  float epsilon = 1e-5F;
  int64_t groups = 1;     // Group normalization only.
  bool rms = false;       // RMS norm, for layer normalization only.
  PostOps post_ops = {};  // For batch normalization, one kRelu at most.
  // Only dst_scale is allowed, and not for batch normalization.
  Quantization quantization = {};
};

// Batch normalization works over all dims except dim 1. Layer normalization
// works over the last dim. Group normalization splits dim 1 into groups, and
// works over each group together with the dims after it. All three may run in
// place.
absl::Status BatchNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options = {});
absl::Status LayerNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options = {});
absl::Status GroupNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options = {});

struct BinaryOptions {
  PostOps post_ops = {};
  // Give both scales or neither. Each has one element.
  ConstTensor first_scale = {};
  ConstTensor second_scale = {};
};

// Applies a binary `algorithm` to each pair of elements. The sources broadcast
// as in NumPy. May run in place, with dst the same as `first`.
absl::Status Binary(Context& context, Algorithm algorithm,
                    const ConstTensor& first, const ConstTensor& second,
                    const Tensor& dst, const BinaryOptions& options = {});

// Adds up the sources, each multiplied by its scale. If `scales` is empty,
// every scale is 1. May run in place, with dst the same as the first source.
absl::Status Sum(Context& context, absl::Span<const ConstTensor> sources,
                 const Tensor& dst, absl::Span<const float> scales = {});

absl::Status Concat(Context& context, absl::Span<const ConstTensor> sources,
                    const Tensor& dst, int64_t axis);

struct ReductionOptions {
  // `p` and `epsilon` apply only to the kReduceNorm and kReducePower algorithms
  // and their floored variants.
  float p = 2;
  float epsilon = 0;
  PostOps post_ops = {};
};

// Reduces src over each dim in which dst has size 1. dst has the same rank as
// src.
absl::Status Reduction(Context& context, Algorithm algorithm,
                       const ConstTensor& src, const Tensor& dst,
                       const ReductionOptions& options = {});

// Resizes src to dst's spatial size, sampling pixels at their centres.
// `algorithm` is kNearest or kInterpolate.
absl::Status Resampling(Context& context, Algorithm algorithm,
                        const ConstTensor& src, const Tensor& dst,
                        const PostOps& post_ops = {});

// Multiplies each negative element by `slope`, which broadcasts as in NumPy. If
// src has a float type, `slope` must have one too.
absl::Status Prelu(Context& context, const ConstTensor& src,
                   const ConstTensor& slope, const Tensor& dst);

// dst = src / (k + alpha x the window's mean square) ^ beta.
struct LrnOptions {
  Algorithm algorithm = Algorithm::kAcrossChannels;
  int64_t size = 5;  // The window's size, which must be odd.
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;
};

absl::Status Lrn(Context& context, const ConstTensor& src, const Tensor& dst,
                 const LrnOptions& options = {});

// Splits `axis` into `groups` equal parts and interleaves their elements, as
// ShuffleNet's channel shuffle does.
absl::Status Shuffle(Context& context, const ConstTensor& src,
                     const Tensor& dst, int64_t groups, int64_t axis = 1);

// In the shapes below, L is the number of layers, D of directions, G of gates
// and H of hidden units. N is the batch size. P is the size of an LSTM's
// projection, or H if there is no projection.
struct RnnOptions {
  Direction direction = Direction::kForward;
  // For kVanillaRnn only. kTanh if unset.
  Algorithm activation = Algorithm::kNone;
  ConstTensor bias = {};       // [L, D, G, H]; G + 1 for kGruLinearBeforeReset.
  ConstTensor src_state = {};  // [L, D, N, P]; zeros if absent.
  ConstTensor src_cell = {};   // [L, D, N, H]; for an LSTM, with src_state.
  Tensor dst_state = {};
  Tensor dst_cell = {};
  ConstTensor peephole = {};    // [L, D, 3, H], for an LSTM.
  ConstTensor projection = {};  // [L, D, H, P], for an LSTM.
  MathMode math = MathMode::kDefault;
};

// Runs `cell` over src[T, N, C], which has T time steps of C channels, with
// weights[L, D, C, G, H] and state_weights[L, D, P, G, H]. dst is [T, N, P], or
// [T, N, 2 x P] for Direction::kBothConcatenated.
absl::Status Rnn(Context& context, Algorithm cell, const ConstTensor& src,
                 const ConstTensor& weights, const ConstTensor& state_weights,
                 const Tensor& dst, const RnnOptions& options = {});

struct AttentionOptions {
  // Broadcasts to [batch, heads, queries, keys]. A float mask is added to the
  // scores. A u8 or s8 mask is boolean: a query sees the keys where it is not
  // 0.
  ConstTensor mask = {};
  // No query sees a later key. The last query is at the position of the last
  // key, as it is when the keys are a cache that ends with the new tokens.
  bool causal = false;
  // 1 / sqrt(depth) if unset.
  std::optional<float> scale = {};
  // A list in s32, for sequences of different lengths that are packed end to
  // end. A query then sees only its own sequence's keys. They must add up to
  // the number of queries, which must be that of keys.
  ConstTensor lengths = {};
};

// dst = softmax(scale x query x transposed key + mask) x value. Each tensor is
// [batch, heads, length, depth] with any strides, and the first two dims may be
// left out. If key and value have fewer heads than query, each of theirs serves
// a group of neighbouring heads. A query that sees no key gives zeros. No
// length needs a compile. For a CPU only.
absl::Status Attention(Context& context, const ConstTensor& query,
                       const ConstTensor& key, const ConstTensor& value,
                       const Tensor& dst, const AttentionOptions& options = {});

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_OPS_H_
