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

void AddQuantization(Call& call, const Quantization& quantization) {
  call.Add(Arg::kSrcScale, quantization.src_scale);
  call.Add(Arg::kWeightsScale, quantization.weights_scale);
  call.Add(Arg::kDstScale, quantization.dst_scale);
  call.Add(Arg::kSrcZeroPoint, quantization.src_zero_point);
  call.Add(Arg::kWeightsZeroPoint, quantization.weights_zero_point);
  call.Add(Arg::kDstZeroPoint, quantization.dst_zero_point);
}

// An absent source is kept, so that it is refused and not skipped.
void AddSources(Call& call, absl::Span<const ConstTensor> sources,
                const Tensor& dst) {
  for (const ConstTensor& source : sources) call.AddPresent(Arg::kSrc, source);
  call.Add(Arg::kDst, dst);
}

template <typename Options>
void AddWeighted(Call& call, const ConstTensor& weights,
                 const Options& options) {
  call.Add(Arg::kWeights, weights);
  call.Add(Arg::kBias, options.bias);
  call.Add(options.post_ops);
  AddQuantization(call, options.quantization);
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

absl::Status Convolve(Context& context, OpKind kind, const ConstTensor& src,
                      const ConstTensor& weights, const Tensor& dst,
                      const ConvolutionOptions& options) {
  return Call::Make(context, kind, [&](Call& call) {
    AddTensors(call, src, dst);
    AddWeighted(call, weights, options);
    SetWindow(call, options);
    call.Set(Field::kGroups, options.groups);
  });
}

absl::Status Normalize(Context& context, OpKind kind, const ConstTensor& src,
                       const Tensor& dst, const NormalizationOptions& options) {
  return Call::Make(context, kind, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(Arg::kScale, options.scale);
    call.Add(Arg::kShift, options.shift);
    call.Add(Arg::kMean, options.mean);
    call.Add(Arg::kVariance, options.variance);
    call.Set(Field::kEpsilon, options.epsilon);
    if (options.groups != 1) call.Set(Field::kGroups, options.groups);
    if (options.rms) call.Set(Field::kAlgorithm, Algorithm::kRmsNorm);
    call.Add(options.post_ops);
    AddQuantization(call, options.quantization);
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
  return Convolve(context, OpKind::kConvolution, src, weights, dst, options);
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
    AddQuantization(call, options.quantization);
    call.Add(options.post_ops);
  });
}

absl::Status Reorder(Context& context, const ConstTensor& src,
                     const Tensor& dst, const ReorderOptions& options) {
  return Call::Make(context, OpKind::kReorder, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(options.post_ops);
    AddQuantization(call, options.quantization);
  });
}

absl::Status Deconvolution(Context& context, const ConstTensor& src,
                           const ConstTensor& weights, const Tensor& dst,
                           const ConvolutionOptions& options) {
  return Convolve(context, OpKind::kDeconvolution, src, weights, dst, options);
}

absl::Status Pooling(Context& context, const ConstTensor& src,
                     const Tensor& dst, const PoolingOptions& options) {
  return Call::Make(context, OpKind::kPooling, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm, options.algorithm);
    call.Set(Field::kKernel, options.kernel);
    SetWindow(call, options);
    call.Add(options.post_ops);
  });
}

absl::Status BatchNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options) {
  return Normalize(context, OpKind::kBatchNormalization, src, dst, options);
}

absl::Status LayerNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options) {
  return Normalize(context, OpKind::kLayerNormalization, src, dst, options);
}

absl::Status GroupNormalization(Context& context, const ConstTensor& src,
                                const Tensor& dst,
                                const NormalizationOptions& options) {
  return Normalize(context, OpKind::kGroupNormalization, src, dst, options);
}

absl::Status Binary(Context& context, Algorithm algorithm,
                    const ConstTensor& first, const ConstTensor& second,
                    const Tensor& dst, const BinaryOptions& options) {
  return Call::Make(context, OpKind::kBinary, [&](Call& call) {
    AddTensors(call, first, dst);
    call.Add(Arg::kSrc, second);
    call.Add(Arg::kSrcScale, options.first_scale);
    call.Add(Arg::kSrcScale, options.second_scale);
    call.Set(Field::kAlgorithm, algorithm);
    call.Add(options.post_ops);
  });
}

absl::Status Sum(Context& context, absl::Span<const ConstTensor> sources,
                 const Tensor& dst, absl::Span<const float> scales) {
  return Call::Make(context, OpKind::kSum, [&](Call& call) {
    AddSources(call, sources, dst);
    call.Set(Field::kScales, scales);
  });
}

absl::Status Concat(Context& context, absl::Span<const ConstTensor> sources,
                    const Tensor& dst, int64_t axis) {
  return Call::Make(context, OpKind::kConcat, [&](Call& call) {
    AddSources(call, sources, dst);
    call.Set(Field::kAxis, axis);
  });
}

absl::Status Reduction(Context& context, Algorithm algorithm,
                       const ConstTensor& src, const Tensor& dst,
                       const ReductionOptions& options) {
  return Call::Make(context, OpKind::kReduction, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm, algorithm);
    call.Set(Field::kAlpha, options.p);
    call.Set(Field::kEpsilon, options.epsilon);
    call.Add(options.post_ops);
  });
}

absl::Status Resampling(Context& context, Algorithm algorithm,
                        const ConstTensor& src, const Tensor& dst,
                        const PostOps& post_ops) {
  return Call::Make(context, OpKind::kResampling, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm, algorithm);
    call.Add(post_ops);
  });
}

absl::Status Prelu(Context& context, const ConstTensor& src,
                   const ConstTensor& slope, const Tensor& dst) {
  return Call::Make(context, OpKind::kPrelu, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(Arg::kWeights, slope);
  });
}

absl::Status Lrn(Context& context, const ConstTensor& src, const Tensor& dst,
                 const LrnOptions& options) {
  return Call::Make(context, OpKind::kLrn, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kAlgorithm, options.algorithm);
    call.Set(Field::kKernel, Dims{options.size});
    call.Set(Field::kAlpha, options.alpha);
    call.Set(Field::kBeta, options.beta);
    call.Set(Field::kEpsilon, options.k);
  });
}

absl::Status Shuffle(Context& context, const ConstTensor& src,
                     const Tensor& dst, int64_t groups, int64_t axis) {
  return Call::Make(context, OpKind::kShuffle, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Set(Field::kGroups, groups);
    call.Set(Field::kAxis, axis);
  });
}

absl::Status Rnn(Context& context, Algorithm cell, const ConstTensor& src,
                 const ConstTensor& weights, const ConstTensor& state_weights,
                 const Tensor& dst, const RnnOptions& options) {
  return Call::Make(context, OpKind::kRnn, [&](Call& call) {
    AddTensors(call, src, dst);
    call.Add(Arg::kWeights, weights);
    call.Add(Arg::kWeightsState, state_weights);
    call.Add(Arg::kBias, options.bias);
    call.Add(Arg::kSrcState, options.src_state);
    call.Add(Arg::kSrcCell, options.src_cell);
    call.Add(Arg::kDstState, options.dst_state);
    call.Add(Arg::kDstCell, options.dst_cell);
    call.Add(Arg::kWeightsPeephole, options.peephole);
    call.Add(Arg::kWeightsProjection, options.projection);
    call.Set(Field::kAlgorithm, cell);
    call.Set(Field::kActivation, options.activation);
    call.Set(Field::kDirection, options.direction);
    call.Set(Field::kMath, options.math);
  });
}

}  // namespace primcache
