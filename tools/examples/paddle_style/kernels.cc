#include "examples/paddle_style/kernels.h"

namespace primcache::examples {
namespace {

using paddle::MemoryPointer;
using paddle::OneDNNContext;
using paddle::OneDNNHandlerT;
using Tag = dnnl::memory::format_tag;

dnnl::memory::desc Desc(const dnnl::memory::dims& dims, Tag tag) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

class Conv2dHandler : public OneDNNHandlerT<float, dnnl::convolution_forward> {
 public:
  Conv2dHandler(const OneDNNContext& dev_ctx, const Conv2dAttributes& a)
      : OneDNNHandlerT(
            dev_ctx,
            CreateKey(dev_ctx, "conv2d", a.filter_name, a.input_dims,
                      a.filter_dims, a.strides, a.paddings, a.fuse_activation,
                      a.fuse_alpha.has_value(), a.fuse_alpha.value_or(0),
                      a.fuse_beta.has_value(), a.fuse_beta.value_or(0))),
        attributes_(a) {
    if (isCached()) return;
    dnnl::memory::dims output = {a.input_dims[0], a.filter_dims[0]};
    for (int i = 0; i < 2; ++i) {
      output.push_back(
          (a.input_dims[i + 2] + 2 * a.paddings[i] - a.filter_dims[i + 2]) /
              a.strides[i] +
          1);
    }
    dnnl::post_ops post_ops;
    paddle::AppendActivation(post_ops, a.fuse_activation, a.fuse_alpha,
                             a.fuse_beta);
    dnnl::primitive_attr fused;
    fused.set_post_ops(post_ops);
    AcquireForwardPrimitiveDescriptor(
        fused, dnnl::prop_kind::forward_inference,
        dnnl::algorithm::convolution_direct, Desc(a.input_dims, Tag::any),
        Desc(a.filter_dims, Tag::any), Desc(output, Tag::any), a.strides,
        a.paddings, a.paddings);
  }

  MemoryPointer AcquireSrcMemoryWithReorder(const float* input) {
    return AcquireMemoryWithReorder(Desc(attributes_.input_dims, Tag::nchw),
                                    fwd_pd_->src_desc(), input, "@src");
  }

  MemoryPointer AcquireWeightsMemoryWithReorder(const float* filter) {
    return AcquireMemoryWithReorder(Desc(attributes_.filter_dims, Tag::oihw),
                                    fwd_pd_->weights_desc(), filter, "@weights",
                                    /*is_persistent=*/true);
  }

  std::vector<float> ToNchw(const MemoryPointer& dst) {
    const dnnl::memory::desc nchw =
        Desc(fwd_pd_->dst_desc().get_dims(), Tag::nchw);
    std::vector<float> output(nchw.get_size() / sizeof(float));
    AcquireReorder(dst, AcquireMemoryFromPrimitive(nchw, output.data()));
    return output;
  }

 private:
  const Conv2dAttributes& attributes_;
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

std::vector<float> Conv2dKernel(const OneDNNContext& dev_ctx,
                                const float* input, const float* filter,
                                const Conv2dAttributes& attributes) {
  Conv2dHandler handler(dev_ctx, attributes);
  auto src = handler.AcquireSrcMemoryWithReorder(input);
  auto weights = handler.AcquireWeightsMemoryWithReorder(filter);
  auto dst = handler.AcquireDstMemory();
  const std::unordered_map<int, dnnl::memory> arguments = {
      {DNNL_ARG_SRC, *src}, {DNNL_ARG_WEIGHTS, *weights}, {DNNL_ARG_DST, *dst}};
  auto& stream = OneDNNContext::tls().get_stream();
  handler.AcquireForwardPrimitive()->execute(stream, arguments);
  stream.wait();
  return handler.ToNchw(dst);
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
