// Each typed call, written as a signature.

#include "primcache/ops.h"
#include "runtime/call.h"

namespace primcache {
namespace {

using runtime::Call;

void AddTensors(Call& call, const ConstTensor& src, const Tensor& dst) {
  call.Add(Arg::kSrc, src);
  call.Add(Arg::kDst, dst);
}

template <typename Options>
void AddWeighted(Call& call, const ConstTensor& weights,
                 const Options& options) {
  call.Add(Arg::kWeights, weights);
  call.Add(Arg::kBias, options.bias);
  call.Add(options.post_ops);
  if (options.math != MathMode::kDefault) call.Set(Field::kMath, options.math);
}

template <typename Options>
void SetWindow(Call& call, const Options& options) {
  call.Set(Field::kStrides, options.strides);
  call.Set(Field::kDilations, options.dilations);
  call.Set(Field::kPadBegin, options.pad_begin);
  call.Set(Field::kPadEnd, options.pad_end);
}

absl::Status Linear(Context& context, OpKind kind, const ConstTensor& src,
                    const ConstTensor& weights, const Tensor& dst,
                    const LinearOptions& options) {
  return Call::Make(context, kind, [&](Call& call) {
    AddTensors(call, src, dst);
    AddWeighted(call, weights, options);
  });
}

}  // namespace

absl::Status Matmul(Context& context, const ConstTensor& src,
                    const ConstTensor& weights, const Tensor& dst) {
  return Call::Make(context, OpKind::kMatmul, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(Arg::kWeights, weights);
  });
}

absl::Status Matmul(Context& context, const ConstTensor& src,
                    const ConstTensor& weights, const Tensor& dst,
                    const LinearOptions& options) {
  return Linear(context, OpKind::kMatmul, src, weights, dst, options);
}

absl::Status InnerProduct(Context& context, const ConstTensor& src,
                          const ConstTensor& weights, const Tensor& dst,
                          const LinearOptions& options) {
  return Linear(context, OpKind::kInnerProduct, src, weights, dst, options);
}

absl::Status Convolution(Context& context, const ConstTensor& src,
                         const ConstTensor& weights, const Tensor& dst,
                         const ConvolutionOptions& options) {
  return Call::Make(context, OpKind::kConvolution, [&](Call& call) {
    AddTensors(call, src, dst);
    AddWeighted(call, weights, options);
    SetWindow(call, options);
    call.Set(Field::kGroups, options.groups);
  });
}

absl::Status Eltwise(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PostOp& function,
                     const PostOps& post_ops) {
  return Call::Make(context, OpKind::kEltwise, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm, function.desc().algorithm);
    call.Set(Field::kAlpha, function.desc().alpha);
    call.Set(Field::kBeta, function.desc().beta);
    call.Add(post_ops);
  });
}

absl::Status Softmax(Context& context, const ConstTensor& src,
                     const Tensor& dst, const SoftmaxOptions& options) {
  return Call::Make(context, OpKind::kSoftmax, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm,
             options.log ? Algorithm::kLogSoftmax : Algorithm::kSoftmax);
    call.Set(Field::kAxis, options.axis);
    call.Add(options.post_ops);
  });
}

absl::Status Reorder(Context& context, const ConstTensor& src,
                     const Tensor& dst, const ReorderOptions& options) {
  return Call::Make(context, OpKind::kReorder, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(options.post_ops);
  });
}

}  // namespace primcache
