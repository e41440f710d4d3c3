// The typed ops. Each finds or compiles its primitive and runs it on the
// caller's buffers. docs/ops.md has the shapes and formulas.
//
// All are thread-safe. An op that is refused says why, and has written nothing
// and changed nothing in the cache. An output must not overlap another tensor,
// unless the op is marked "in place": there dst may be the very same as src.

#ifndef PRIMCACHE_OPS_H_
#define PRIMCACHE_OPS_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "primcache/context.h"
#include "primcache/signature.h"
#include "primcache/tensor.h"

namespace primcache {

// A step that an op applies to its result before storing it.
class PostOp {
 public:
  // An eltwise algorithm, or kAccumulate with its scale as alpha.
  PostOp(Algorithm algorithm, float alpha, float beta = 0)
      : desc_{algorithm, alpha, beta} {}
  // With the algorithm's usual alpha and beta.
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

struct LinearOptions {
  ConstTensor bias = {};
  PostOps post_ops = {};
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
  MathMode math = MathMode::kDefault;
};

// Over 1 to 3 spatial dims: src[N, IC, ...] to dst[N, OC, ...]. Weights are
// [OC, IC / groups, ...] or [groups, OC / groups, IC / groups, ...].
absl::Status Convolution(Context& context, const ConstTensor& src,
                         const ConstTensor& weights, const Tensor& dst,
                         const ConvolutionOptions& options = {});

// Applies an eltwise `function`, such as Algorithm::kRelu or
// {Algorithm::kClip, 0, 6}. In place.
absl::Status Eltwise(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PostOp& function,
                     const PostOps& post_ops = {});

struct SoftmaxOptions {
  int64_t axis = -1;  // A negative axis counts from the end.
  bool log = false;
  PostOps post_ops = {};
};

// In place.
absl::Status Softmax(Context& context, const ConstTensor& src,
                     const Tensor& dst, const SoftmaxOptions& options = {});

struct ReorderOptions {
  PostOps post_ops = {};  // kAccumulate only.
};

// Copies src to dst, converting its layout and type. Integers saturate.
absl::Status Reorder(Context& context, const ConstTensor& src,
                     const Tensor& dst, const ReorderOptions& options = {});

}  // namespace primcache

#endif  // PRIMCACHE_OPS_H_
