// The typed ops. Each finds or compiles its primitive and runs it on the
// caller's buffers. docs/ops.md has the formulas and output sizes.
//
// All are thread-safe. An op that is refused says why, and has written nothing
// and changed nothing in the cache. An output must not overlap another tensor,
// unless the op is marked "in place": there dst may be the very same as src.

#ifndef PRIMCACHE_OPS_H_
#define PRIMCACHE_OPS_H_

#include <cstdint>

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
  // An eltwise algorithm, or kAccumulate with its scale as alpha.
  // What is left out has the algorithm's usual value.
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

// Applied in order. Up to four take no allocation.
using PostOps = absl::InlinedVector<PostOp, 4>;

// A quantized value q stands for scale x (q - zero point). Each of these has
// one element, or the rank of its tensor with sizes that are 1 or the same. For
// the weights, a plain list has a value for each output channel. For a matmul's
// weights, [K / group, N] has one for each group of rows. docs/ops.md lists the
// shapes and types that are refused.
//
// On a CPU without VNNI, int8 products are added in pairs in 16 bits, and
// saturate silently. There, keep weights within -63 to 63, and even for a
// convolution with an s8 src. See docs/ops.md.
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
};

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

// Each list has a value for each spatial dim, or one for all, or is empty.
struct ConvolutionOptions {
  ConstTensor bias = {};
  Dims strides = {};    // 1 if empty.
  Dims dilations = {};  // 1, which is no gaps, if empty.
  Dims pad_begin = {};  // 0 if empty.
  Dims pad_end = {};    // As pad_begin if empty.
  int64_t groups = 1;
  PostOps post_ops = {};
  Quantization quantization = {};
  MathMode math = MathMode::kDefault;
};

// Over 1 to 3 spatial dims: src[N, IC, ...] to dst[N, OC, ...]. Weights are
// [OC, IC / groups, ...] or [groups, OC / groups, IC / groups, ...].
absl::Status Convolution(Context& context, const ConstTensor& src,
                         const ConstTensor& weights, const Tensor& dst,
                         const ConvolutionOptions& options = {});

// The transpose of a convolution, with weights shaped as for one from src's
// channels to dst's. A framework's output padding comes off pad_end.
absl::Status Deconvolution(Context& context, const ConstTensor& src,
                           const ConstTensor& weights, const Tensor& dst,
                           const ConvolutionOptions& options = {});

// The lists are as for a convolution, so strides are 1 if left out.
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

// Applies an eltwise `function`, such as Algorithm::kRelu or
// {Algorithm::kClip, 0, 6}. In place.
absl::Status Eltwise(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PostOp& function,
                     const PostOps& post_ops = {});

struct SoftmaxOptions {
  int64_t axis = -1;  // A negative axis counts from the end.
  bool log = false;
  PostOps post_ops = {};
  Quantization quantization = {};  // dst_scale only.
};

// In place.
absl::Status Softmax(Context& context, const ConstTensor& src,
                     const Tensor& dst, const SoftmaxOptions& options = {});

struct ReorderOptions {
  PostOps post_ops = {};  // kAccumulate only.
  Quantization quantization = {};
};

// Copies src to dst, converting its layout and type. Integers saturate.
absl::Status Reorder(Context& context, const ConstTensor& src,
                     const Tensor& dst, const ReorderOptions& options = {});

// dst = scale x (src - mean) / sqrt(variance + epsilon) + shift. Without a mean
// and a variance, those of src are used. All four are f32.
struct NormalizationOptions {
  ConstTensor scale = {};
  ConstTensor shift = {};
  ConstTensor mean = {};
  ConstTensor variance = {};
  float epsilon = 1e-5F;
  int64_t groups = 1;     // Group normalization only.
  bool rms = false;       // Layer normalization only: leaves the mean in.
  PostOps post_ops = {};  // For batch normalization, one kRelu at most.
  Quantization quantization = {};  // dst_scale only, and not for batch.
};

// Over all but dim 1; over the last dim; and over groups of dim 1 with the dims
// after it. In place.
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
  // Both or neither, of one element each.
  ConstTensor first_scale = {};
  ConstTensor second_scale = {};
};

// The sources broadcast as in NumPy. In place, over the first.
absl::Status Binary(Context& context, Algorithm algorithm,
                    const ConstTensor& first, const ConstTensor& second,
                    const Tensor& dst, const BinaryOptions& options = {});

// Each source times its scale, or 1 if there are none. In place, over the
// first.
absl::Status Sum(Context& context, absl::Span<const ConstTensor> sources,
                 const Tensor& dst, absl::Span<const float> scales = {});

absl::Status Concat(Context& context, absl::Span<const ConstTensor> sources,
                    const Tensor& dst, int64_t axis);

struct ReductionOptions {
  // For kReduceNorm and the algorithms after it.
  float p = 2;
  float epsilon = 0;
  PostOps post_ops = {};
};

// Over the dims in which dst, which has the rank of src, has size 1.
absl::Status Reduction(Context& context, Algorithm algorithm,
                       const ConstTensor& src, const Tensor& dst,
                       const ReductionOptions& options = {});

// To dst's spatial size, by kNearest or kInterpolate, with pixels sampled at
// their centres.
absl::Status Resampling(Context& context, Algorithm algorithm,
                        const ConstTensor& src, const Tensor& dst,
                        const PostOps& post_ops = {});

// Multiplies what is negative by `slope`, which broadcasts as in NumPy, and is
// a float if src is.
absl::Status Prelu(Context& context, const ConstTensor& src,
                   const ConstTensor& slope, const Tensor& dst);

// dst = src / (k + alpha x the window's mean square) ^ beta.
struct LrnOptions {
  Algorithm algorithm = Algorithm::kAcrossChannels;
  int64_t size = 5;  // Odd.
  float alpha = 1e-4F;
  float beta = 0.75F;
  float k = 1;
};

absl::Status Lrn(Context& context, const ConstTensor& src, const Tensor& dst,
                 const LrnOptions& options = {});

// Deals the `groups` parts of `axis` into each other, as ShuffleNet does.
absl::Status Shuffle(Context& context, const ConstTensor& src,
                     const Tensor& dst, int64_t groups, int64_t axis = 1);

// With L layers, D directions, G gates, a batch of N, and H hidden units that
// are projected to P (or P = H).
struct RnnOptions {
  Direction direction = Direction::kForward;
  Algorithm activation = Algorithm::kNone;  // Of kVanillaRnn; kTanh if unset.
  ConstTensor bias = {};       // [L, D, G, H]; G + 1 for kGruLinearBeforeReset.
  ConstTensor src_state = {};  // [L, D, N, P]; zeros if absent.
  ConstTensor src_cell = {};   // [L, D, N, H], with src_state for an LSTM.
  Tensor dst_state = {};
  Tensor dst_cell = {};
  ConstTensor peephole = {};    // [L, D, 3, H], for an LSTM.
  ConstTensor projection = {};  // [L, D, H, P], for an LSTM.
  MathMode math = MathMode::kDefault;
};

// Runs `cell` over src[T, N, C] with weights[L, D, C, G, H] and
// state_weights[L, D, P, G, H], giving dst[T, N, P], or 2 P if concatenated.
absl::Status Rnn(Context& context, Algorithm cell, const ConstTensor& src,
                 const ConstTensor& weights, const ConstTensor& state_weights,
                 const Tensor& dst, const RnnOptions& options = {});

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_OPS_H_
