// Kernels written Paddle's way, on primcache/paddle.h. Tensors are plain
// f32 arrays here; in Paddle they would be DenseTensors. Failures throw.

#ifndef PRIMCACHE_EXAMPLES_PADDLE_STYLE_KERNELS_H_
#define PRIMCACHE_EXAMPLES_PADDLE_STYLE_KERNELS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "primcache/paddle.h"

namespace primcache::examples {

struct Conv2dAttributes {
  std::vector<int64_t> OutputDims() const;

  // Names the filter, which is packed once and so must not change under it.
  std::string filter_name;
  std::vector<int64_t> input_dims;   // NCHW.
  std::vector<int64_t> filter_dims;  // OIHW.
  std::vector<int64_t> strides = {1, 1};
  std::vector<int64_t> paddings = {0, 0};
  std::string fuse_activation = {};
  float fuse_alpha = 0;
  float fuse_beta = 0;
};

// The output is NCHW.
void Conv2dKernel(const paddle::OneDNNContext& dev_ctx, const float* input,
                  const float* filter, const Conv2dAttributes& attributes,
                  float* output);
std::vector<float> Conv2dKernel(const paddle::OneDNNContext& dev_ctx,
                                const float* input, const float* filter,
                                const Conv2dAttributes& attributes);

// out[m, n] = x[m, k] x weight[k, n] + bias[n]. The weight is packed once under
// its name.
void LinearKernel(const paddle::OneDNNContext& dev_ctx,
                  const std::string& weight_name, std::span<const float> x,
                  const float* weight, const float* bias, int64_t m, int64_t k,
                  int64_t n, std::span<float> out);

// out[m, n] = x[m, k] x y[k, n].
void MatmulKernel(const paddle::OneDNNContext& dev_ctx,
                  std::span<const float> x, std::span<const float> y, int64_t m,
                  int64_t k, int64_t n, std::span<float> out);

// The same, with a handler that has no key.
void KeylessMatmulKernel(const paddle::OneDNNContext& dev_ctx,
                         std::span<const float> x, std::span<const float> y,
                         int64_t m, int64_t k, int64_t n, std::span<float> out);

// A transposed convolution that doubles the height and width of an NCHW input,
// with a filter of C x C x 4 x 4. It keeps its primitive and buffers in a blob.
void Upsample2xKernel(const paddle::OneDNNContext& dev_ctx,
                      const std::string& filter_name, const float* input,
                      const float* filter,
                      const std::vector<int64_t>& input_dims, float* output);

// The gradient of a leaky ReLU at `x`.
void LeakyReluGradKernel(const paddle::OneDNNContext& dev_ctx,
                         std::span<const float> x,
                         std::span<const float> out_grad, float alpha,
                         std::span<float> x_grad);

}  // namespace primcache::examples

#endif  // PRIMCACHE_EXAMPLES_PADDLE_STYLE_KERNELS_H_
