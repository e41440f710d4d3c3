#include <stdexcept>

#include "examples/paddle_style/kernels.h"

namespace primcache::examples {
namespace {

using paddle::MemoryPointer;
using paddle::OneDNNContext;
using paddle::OneDNNHandlerNoCachingT;
using paddle::OneDNNHandlerT;
using Tag = dnnl::memory::format_tag;

dnnl::memory::desc Desc(const dnnl::memory::dims& dims, Tag tag) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

// Keyed by the weight alone, so that every input shape shares a packed copy.
class PackingHandler : public OneDNNHandlerT<float, dnnl::reorder> {
 public:
  PackingHandler(const OneDNNContext& dev_ctx, const std::string& name,
                 const dnnl::memory::desc& packed)
      : OneDNNHandlerT(
            dev_ctx, CreateKey(dev_ctx, "packed", name, packed.get_dims(),
                               packed.get_strides(), packed.get_inner_blks())) {
  }
  using OneDNNHandlerT::AcquireMemoryWithReorder;
};

MemoryPointer Packed(const OneDNNContext& dev_ctx, const std::string& name,
                     const float* values, Tag layout,
                     const dnnl::memory::desc& packed) {
  return PackingHandler(dev_ctx, name, packed)
      .AcquireMemoryWithReorder(Desc(packed.get_dims(), layout), packed, values,
                                "@weights", /*is_persistent=*/true);
}

class Conv2dHandler : public OneDNNHandlerT<float, dnnl::convolution_forward> {
 public:
  Conv2dHandler(const OneDNNContext& dev_ctx, const Conv2dAttributes& a)
      : OneDNNHandlerT(dev_ctx,
                       CreateKey(dev_ctx, "conv2d", a.filter_name, a.input_dims,
                                 a.filter_dims, a.strides, a.paddings,
                                 a.fuse_activation, a.fuse_alpha, a.fuse_beta)),
        attributes_(a) {
    if (isCached()) return;
    dnnl::post_ops post_ops;
    AppendActivation(dev_ctx, post_ops, a.fuse_activation, a.fuse_alpha,
                     a.fuse_beta);
    dnnl::primitive_attr fused;
    fused.set_post_ops(post_ops);
    AcquireForwardPrimitiveDescriptor(
        fused, dnnl::prop_kind::forward_inference,
        dnnl::algorithm::convolution_direct, Desc(a.input_dims, Tag::any),
        Desc(a.filter_dims, Tag::any), Desc(a.OutputDims(), Tag::any),
        a.strides, a.paddings, a.paddings);
  }

  MemoryPointer AcquireSrcMemoryWithReorder(const float* input) {
    return AcquireMemoryWithReorder(Desc(attributes_.input_dims, Tag::nchw),
                                    fwd_pd_->src_desc(), input, "@src");
  }

  MemoryPointer AcquireWeightsMemoryWithReorder(const float* filter) {
    return Packed(dev_ctx_, attributes_.filter_name, filter, Tag::oihw,
                  fwd_pd_->weights_desc());
  }

  void ToNchw(const MemoryPointer& dst, float* output) {
    AcquireReorder(dst, AcquireMemoryFromPrimitive(
                            Desc(attributes_.OutputDims(), Tag::nchw), output));
  }

 private:
  const Conv2dAttributes& attributes_;
};

class LinearHandler : public OneDNNHandlerT<float, dnnl::matmul> {
 public:
  LinearHandler(const OneDNNContext& dev_ctx, int64_t m, int64_t k, int64_t n)
      : OneDNNHandlerT(dev_ctx, CreateKey(dev_ctx, "linear", m, k, n)) {
    if (isCached()) return;
    AcquireForwardPrimitiveDescriptor(
        Desc({m, k}, Tag::ab), Desc({k, n}, Tag::any), Desc({1, n}, Tag::ab),
        Desc({m, n}, Tag::ab));
  }

  MemoryPointer AcquirePackedWeights(const std::string& name,
                                     const float* weight) const {
    return Packed(dev_ctx_, name, weight, Tag::ab, fwd_pd_->weights_desc());
  }
  MemoryPointer AcquireBiasMemory(const float* bias) const {
    return AcquireMemoryFromPrimitive(fwd_pd_->bias_desc(), bias);
  }
};

class MatmulHandler : public OneDNNHandlerT<float, dnnl::matmul> {
 public:
  MatmulHandler(const OneDNNContext& dev_ctx, int64_t m, int64_t k, int64_t n)
      : OneDNNHandlerT(dev_ctx, CreateKey(dev_ctx, "matmul", m, k, n)) {
    if (isCached()) return;
    AcquireForwardPrimitiveDescriptor(
        Desc({m, k}, Tag::ab), Desc({k, n}, Tag::ab), Desc({m, n}, Tag::ab));
  }
};

class KeylessMatmulHandler
    : public OneDNNHandlerNoCachingT<float, dnnl::matmul> {
 public:
  KeylessMatmulHandler(const OneDNNContext& dev_ctx, int64_t m, int64_t k,
                       int64_t n)
      : OneDNNHandlerNoCachingT(dev_ctx.GetEngine(), dev_ctx.GetPlace()) {
    AcquireForwardPrimitiveDescriptor(
        Desc({m, k}, Tag::ab), Desc({k, n}, Tag::ab), Desc({m, n}, Tag::ab));
  }
};

struct UpsampleBlob {
  paddle::Executable primitive;
  dnnl::memory src;
  dnnl::memory weights;
  dnnl::memory dst;
};

class UpsampleHandler
    : public OneDNNHandlerNoCachingT<float, dnnl::deconvolution_forward> {
 public:
  UpsampleHandler(const OneDNNContext& dev_ctx, const dnnl::memory::dims& in,
                  const dnnl::memory::dims& out)
      : OneDNNHandlerNoCachingT(dev_ctx.GetEngine(), dev_ctx.GetPlace()) {
    const dnnl::memory::dims ones = {1, 1};
    AcquireForwardPrimitiveDescriptor(
        dnnl::prop_kind::forward_inference,
        dnnl::algorithm::deconvolution_direct, Desc(in, Tag::nhwc),
        Desc({in[1], in[1], 4, 4}, Tag::any), Desc(out, Tag::nhwc),
        dnnl::memory::dims{2, 2}, ones, ones);
  }

  UpsampleBlob MakeBlob(const std::string& filter_name, const float* filter) {
    return {*AcquireForwardPrimitive(),
            *AcquireMemoryFromPrimitive(fwd_pd_->src_desc()),
            *Packed(dev_ctx_, filter_name, filter, Tag::oihw,
                    fwd_pd_->weights_desc()),
            *AcquireDstMemory()};
  }
};

class LeakyReluGradHandler : public OneDNNHandlerT<float, dnnl::eltwise_forward,
                                                   dnnl::eltwise_backward> {
 public:
  LeakyReluGradHandler(const OneDNNContext& dev_ctx, int64_t size, float alpha)
      : OneDNNHandlerT(dev_ctx,
                       CreateKey(dev_ctx, "leaky_relu_grad", size, alpha)) {
    if (isBwdCached()) return;
    const dnnl::memory::desc desc = Desc({size}, Tag::a);
    AcquireForwardPrimitiveDescriptor(dnnl::prop_kind::forward_training,
                                      dnnl::algorithm::eltwise_relu, desc, desc,
                                      alpha);
    AcquireBackwardPrimitiveDescriptor(dnnl::algorithm::eltwise_relu, desc,
                                       desc, desc, alpha);
  }
};

}  // namespace

std::vector<int64_t> Conv2dAttributes::OutputDims() const {
  if (input_dims.size() != 4 || filter_dims.size() != 4 ||
      strides.size() != 2 || paddings.size() != 2 || strides[0] < 1 ||
      strides[1] < 1)
    throw std::invalid_argument(
        "conv2d needs 4-D tensors, two paddings and two positive strides");
  std::vector<int64_t> dims = {input_dims[0], filter_dims[0]};
  for (int i = 0; i < 2; ++i)
    dims.push_back(std::max<int64_t>(
        (input_dims[i + 2] + 2 * paddings[i] - filter_dims[i + 2]) /
                strides[i] +
            1,
        0));
  return dims;
}

void Conv2dKernel(const OneDNNContext& dev_ctx, const float* input,
                  const float* filter, const Conv2dAttributes& attributes,
                  float* output) {
  Conv2dHandler handler(dev_ctx, attributes);
  auto src = handler.AcquireSrcMemoryWithReorder(input);
  auto weights = handler.AcquireWeightsMemoryWithReorder(filter);
  auto dst = handler.AcquireDstMemory();
  const std::unordered_map<int, dnnl::memory> arguments = {
      {DNNL_ARG_SRC, *src}, {DNNL_ARG_WEIGHTS, *weights}, {DNNL_ARG_DST, *dst}};
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireForwardPrimitive()->execute(stream, arguments);
  stream.wait();
  handler.ToNchw(dst, output);
}

std::vector<float> Conv2dKernel(const OneDNNContext& dev_ctx,
                                const float* input, const float* filter,
                                const Conv2dAttributes& attributes) {
  const std::vector<int64_t> dims = attributes.OutputDims();
  std::vector<float> output(dims[0] * dims[1] * dims[2] * dims[3]);
  Conv2dKernel(dev_ctx, input, filter, attributes, output.data());
  return output;
}

void LinearKernel(const OneDNNContext& dev_ctx, const std::string& weight_name,
                  std::span<const float> x, const float* weight,
                  const float* bias, int64_t m, int64_t k, int64_t n,
                  std::span<float> out) {
  const LinearHandler handler(dev_ctx, m, k, n);
  auto src = handler.AcquireSrcMemory(x);
  auto weights = handler.AcquirePackedWeights(weight_name, weight);
  auto biases = handler.AcquireBiasMemory(bias);
  auto dst = handler.AcquireDstMemory(out);
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireForwardPrimitive()->execute(stream,
                                             {{DNNL_ARG_SRC, *src},
                                              {DNNL_ARG_WEIGHTS, *weights},
                                              {DNNL_ARG_BIAS, *biases},
                                              {DNNL_ARG_DST, *dst}});
  stream.wait();
}

void MatmulKernel(const OneDNNContext& dev_ctx, std::span<const float> x,
                  std::span<const float> y, int64_t m, int64_t k, int64_t n,
                  std::span<float> out) {
  const MatmulHandler handler(dev_ctx, m, k, n);
  auto src = handler.AcquireSrcMemory(x);
  auto weights = handler.AcquireWeightsMemory(y);
  auto dst = handler.AcquireDstMemory(out);
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireForwardPrimitive()->execute(stream,
                                             {{DNNL_ARG_SRC, *src},
                                              {DNNL_ARG_WEIGHTS, *weights},
                                              {DNNL_ARG_DST, *dst}});
  stream.wait();
}

void KeylessMatmulKernel(const OneDNNContext& dev_ctx, std::span<const float> x,
                         std::span<const float> y, int64_t m, int64_t k,
                         int64_t n, std::span<float> out) {
  const KeylessMatmulHandler handler(dev_ctx, m, k, n);
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireForwardPrimitive()->execute(
      stream, {{DNNL_ARG_SRC, *handler.AcquireSrcMemory(x)},
               {DNNL_ARG_WEIGHTS, *handler.AcquireWeightsMemory(y)},
               {DNNL_ARG_DST, *handler.AcquireDstMemory(out)}});
  stream.wait();
}

void Upsample2xKernel(const OneDNNContext& dev_ctx,
                      const std::string& filter_name, const float* input,
                      const float* filter,
                      const std::vector<int64_t>& input_dims, float* output) {
  const dnnl::engine& engine = dev_ctx.GetEngine();
  const dnnl::memory::dims output_dims = {input_dims.at(0), input_dims.at(1),
                                          2 * input_dims.at(2),
                                          2 * input_dims.at(3)};
  const std::string key =
      CreateKey(dev_ctx, "upsample", filter_name, input_dims);
  auto blob = dev_ctx.GetBlob<UpsampleBlob>(key);
  if (blob == nullptr) {
    blob = std::make_shared<UpsampleBlob>(
        UpsampleHandler(dev_ctx, input_dims, output_dims)
            .MakeBlob(filter_name, filter));
    dev_ctx.SetBlob(key, blob);
  }
  dnnl::memory from(Desc(input_dims, Tag::nchw), engine,
                    const_cast<float*>(input));
  dnnl::memory to(Desc(output_dims, Tag::nchw), engine, output);
  auto& stream = OneDNNContext::tls().get_stream();
  dnnl::reorder(from, blob->src).execute(stream, from, blob->src);
  blob->primitive.execute(stream, {{DNNL_ARG_SRC, blob->src},
                                   {DNNL_ARG_WEIGHTS, blob->weights},
                                   {DNNL_ARG_DST, blob->dst}});
  dnnl::reorder(blob->dst, to).execute(stream, blob->dst, to);
  stream.wait();
}

void LeakyReluGradKernel(const OneDNNContext& dev_ctx, std::span<const float> x,
                         std::span<const float> out_grad, float alpha,
                         std::span<float> x_grad) {
  const LeakyReluGradHandler handler(dev_ctx, std::ssize(x), alpha);
  auto src = handler.AcquireSrcMemory(x);
  auto diff_dst = handler.AcquireDiffDstMemory(out_grad);
  auto diff_src = handler.AcquireDiffSrcMemory(x_grad);
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireBackwardPrimitive()->execute(stream,
                                              {{DNNL_ARG_SRC, *src},
                                               {DNNL_ARG_DIFF_DST, *diff_dst},
                                               {DNNL_ARG_DIFF_SRC, *diff_src}});
  stream.wait();
}

}  // namespace primcache::examples
