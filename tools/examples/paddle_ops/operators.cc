// Two Paddle custom operators, over the kernels in ../paddle_style. Each packs
// its weights once under `name`, so they must not change under that name.

#include <exception>
#include <string>
#include <vector>

#include "examples/paddle_style/kernels.h"
#include "paddle/common/enforce.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"

namespace {

using primcache::paddle::OneDNNContext;

const OneDNNContext& DeviceContext() {
  static const auto* const context = new OneDNNContext();
  return *context;
}

// Paddle turns only its own exceptions into Python's. Any other ends the
// process.
template <typename Kernel>
std::vector<paddle::Tensor> Reporting(Kernel kernel) {
  try {
    return {kernel()};
  } catch (const std::exception& error) {
    PADDLE_THROW(common::errors::InvalidArgument("%s", error.what()));
  }
}

// Paddle makes a custom operator's inputs contiguous.
const float* Floats(const paddle::Tensor& tensor, size_t rank) {
  PD_CHECK(tensor.is_cpu() && tensor.dtype() == paddle::DataType::FLOAT32 &&
               tensor.shape().size() == rank,
           "expected a float32 tensor of ", rank, " dims on the CPU");
  return tensor.data<float>();
}

std::vector<paddle::Tensor> Conv2d(const paddle::Tensor& input,
                                   const paddle::Tensor& filter,
                                   const std::string& name,
                                   const std::vector<int64_t>& strides,
                                   const std::vector<int64_t>& paddings,
                                   const std::string& activation, float alpha,
                                   float beta) {
  return Reporting([&] {
    const float* const x = Floats(input, 4);
    const float* const w = Floats(filter, 4);
    const primcache::examples::Conv2dAttributes attributes = {
        name,     input.shape(), filter.shape(), strides,
        paddings, activation,    alpha,          beta};
    paddle::Tensor output = paddle::experimental::empty(
        attributes.OutputDims(), input.dtype(), input.place());
    primcache::examples::Conv2dKernel(DeviceContext(), x, w, attributes,
                                      output.data<float>());
    return output;
  });
}

std::vector<paddle::Tensor> Linear(const paddle::Tensor& input,
                                   const paddle::Tensor& weight,
                                   const paddle::Tensor& bias,
                                   const std::string& name) {
  return Reporting([&] {
    const float* const x = Floats(input, 2);
    const float* const w = Floats(weight, 2);
    const int64_t m = input.shape()[0];
    const int64_t k = weight.shape()[0];
    const int64_t n = weight.shape()[1];
    PD_CHECK(input.shape()[1] == k && bias.numel() == n,
             "the sizes of the input, the weight and the bias do not match");
    paddle::Tensor output =
        paddle::experimental::empty({m, n}, input.dtype(), input.place());
    primcache::examples::LinearKernel(
        DeviceContext(), name, std::span(x, m * k), w, Floats(bias, 1), m, k, n,
        std::span(output.data<float>(), m * n));
    return output;
  });
}

}  // namespace

PD_BUILD_OP(primcache_conv2d)
    .Inputs({"Input", "Filter"})
    .Attrs({"name: std::string", "strides: std::vector<int64_t>",
            "paddings: std::vector<int64_t>", "activation: std::string",
            "alpha: float", "beta: float"})
    .Outputs({"Output"})
    .SetKernelFn(PD_KERNEL(Conv2d));

PD_BUILD_OP(primcache_linear)
    .Inputs({"Input", "Weight", "Bias"})
    .Attrs({"name: std::string"})
    .Outputs({"Output"})
    .SetKernelFn(PD_KERNEL(Linear));

// For Python: the calling thread's session, as a predictor would set it.
extern "C" void PrimcacheSetSession(int64_t session, const char* input_shape,
                                    int shape_capacity) {
  OneDNNContext::tls().set_cur_onednn_session_id(session);
  OneDNNContext::tls().set_cur_input_shape_str(input_shape);
  OneDNNContext::tls().set_cur_input_shape_cache_capacity(shape_capacity);
}

extern "C" uint64_t PrimcacheHits(int64_t session) {
  return primcache::DefaultContext()
      .GetStats()
      .by_session[session]
      .counters.hits;
}
