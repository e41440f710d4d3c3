#include <cmath>
#include <map>

#include "examples/paddle_style/kernels.h"
#include "primcache/primcache.h"
#include "support/reference.h"
#include "support/sample.h"
#include "support/scenario.h"
#include "support/status.h"

namespace primcache::test::handler_test {
namespace {

using paddle::OneDNNContext;

std::vector<float> Floats(const Array& array) {
  return {array.values.begin(), array.values.end()};
}

testing::AssertionResult Near(const std::vector<float>& actual,
                              const Array& expected) {
  Array array = expected;
  array.values.assign(actual.begin(), actual.end());
  return Sample(array).Matches(expected);
}

// The filter is the same for every seed.
void ExpectConv2d(const OneDNNContext& dev_ctx, int seed, int64_t width,
                  const std::string& activation,
                  const std::function<double(double)>& function,
                  float alpha = 0, float beta = 0) {
  const double least = activation == "sqrt" ? 0 : -1;
  const Array filter = Sampler(0).Values({10, 3, 3, 3}, least, 1);
  const Array input = Sampler(seed).Values({1, 3, 5, width}, 3 * least, 3);
  const std::vector<float> output = examples::Conv2dKernel(
      dev_ctx, Floats(input).data(), Floats(filter).data(),
      {.filter_name = least == 0 ? "positive" : "w",
       .input_dims = input.shape,
       .filter_dims = filter.shape,
       .paddings = {1, 1},
       .fuse_activation = activation,
       .fuse_alpha = alpha,
       .fuse_beta = beta});
  EXPECT_TRUE(Near(
      output,
      reference::Map(reference::Convolution(
                         input, filter, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1),
                     function)))
      << activation;
}

void ExpectMatmul(const OneDNNContext& dev_ctx, int seed, int64_t rows) {
  Sampler random(seed);
  const Array x = random.Values({rows, 8});
  const Array y = random.Values({8, 4});
  std::vector<float> out(rows * 4);
  examples::MatmulKernel(dev_ctx, Floats(x), Floats(y), rows, 8, 4, out);
  EXPECT_TRUE(Near(out, reference::Matmul(x, y)));
}

TEST(FusedActivation, EachNameIsPaddlesFormula) {
  const auto gelu = [](double x) {
    return x * std::erfc(-x / std::sqrt(2)) / 2;
  };
  const std::pair<std::string, std::function<double(double)>> formulas[] = {
      {"", [](double x) { return x; }},
      {"relu", [](double x) { return std::max(x, 0.0); }},
      {"abs", [](double x) { return std::abs(x); }},
      {"clip", [](double x) { return std::clamp(x, -1.0, 2.0); }},
      {"gelu", gelu},
      {"gelu_erf", gelu},
      {"gelu_tanh",
       [](double x) {
         return x / (1 + std::exp(-1.5957691216 * (x + 0.044715 * x * x * x)));
       }},
      {"hard_sigmoid",
       [](double x) { return std::clamp(0.2 * x + 0.5, 0.0, 1.0); }},
      {"leaky_relu", [](double x) { return std::max(x, 0.02 * x); }},
      {"mish",
       [](double x) { return x * std::tanh(std::log(1 + std::exp(x))); }},
      {"relu6", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"swish", [](double x) { return x / (1 + std::exp(-x)); }},
      {"tanh", [](double x) { return std::tanh(x); }},
      {"hard_swish",
       [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }}};
  Context context;
  const OneDNNContext dev_ctx(context);
  // As Paddle passes them.
  std::map<std::string, std::pair<float, float>> numbers = {
      {"clip", {-1, 2}},         {"hard_sigmoid", {0.2, 0.5}},
      {"leaky_relu", {0.02, 0}}, {"relu6", {0, 6}},
      {"swish", {1, 0}},         {"hard_swish", {1.0 / 6, 0.5}}};
  for (const auto& [name, formula] : formulas)
    ExpectConv2d(dev_ctx, 1, 6, name, formula, numbers[name].first,
                 numbers[name].second);
}

TEST(FusedActivation, TakesItsParametersAndRefusesAnUnknownName) {
  Context context;
  const OneDNNContext dev_ctx(context);
  const std::vector<float> input = {-5, 5};
  const std::vector<float> filter = {1};
  const auto apply = [&](const char* name, float alpha, float beta) {
    return examples::Conv2dKernel(
        dev_ctx, input.data(), filter.data(),
        {"w", {1, 1, 1, 2}, {1, 1, 1, 1}, {1, 1}, {0, 0}, name, alpha, beta});
  };
  EXPECT_EQ(apply("clip", -1, 2), (std::vector<float>{-1, 2}));
  EXPECT_THROW(apply("relu6", 3, 0), paddle::Error);
  EXPECT_EQ(apply("relu6", 0, 3), (std::vector<float>{0, 3}));
  EXPECT_EQ(apply("relu6", 0, 0), (std::vector<float>{0, 5}));
  EXPECT_THROW(apply("selu", 0, 0), paddle::Error);
}

TEST(Handler, CompilesAndPacksOnce) {
  Context context;
  const OneDNNContext dev_ctx(context);
  ExpectConv2d(dev_ctx, 1, 6, "abs", [](double x) { return std::abs(x); });
  const Counters first = context.GetStats().total;
  ExpectConv2d(dev_ctx, 2, 6, "abs", [](double x) { return std::abs(x); });
  EXPECT_EQ(context.GetStats().total.misses, first.misses);
  EXPECT_EQ(context.GetStats().total.compiles, first.compiles);
}

TEST(Handler, ThreadsThatShareASessionGetTheirOwnResults) {
  for (SessionId id : {SessionId{7}, kClearingSession}) {
    Context context;
    const OneDNNContext dev_ctx(context);
    OnThreads(2, [&](int thread) {
      OneDNNContext::tls().set_cur_mkldnn_session_id(id);
      for (int i = 0; i < 150; ++i) {
        const int64_t size = 3 + i / 10 % 3;
        OneDNNContext::tls().set_cur_input_shape_str(std::to_string(size));
        ExpectMatmul(dev_ctx, 2 * i + thread, size);
        ExpectConv2d(dev_ctx, 2 * i + thread, size, "relu",
                     [](double x) { return std::max(x, 0.0); });
      }
    });
    EXPECT_GT(context.GetStats().by_session.at(id).counters.hits, 0);
  }
}

TEST(Handler, AThreadsExitDropsOnlyItsOwnPrimitives) {
  Context context;
  const OneDNNContext dev_ctx(context);
  ExpectMatmul(dev_ctx, 0, 2);
  OnThreads(2, [&](int thread) { ExpectMatmul(dev_ctx, thread, 2); });
  EXPECT_EQ(dev_ctx.GetCachedObjectsNumber(), 1);
  ExpectMatmul(dev_ctx, 0, 2);
  EXPECT_EQ(context.GetStats().total.hits, 1);
}

TEST(Handler, RunsABackwardPass) {
  Context context;
  const OneDNNContext dev_ctx(context);
  const std::vector<float> x = {-1, 2};
  const std::vector<float> out_grad = {8, 3};
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<float> x_grad(2);
    examples::LeakyReluGradKernel(dev_ctx, x, out_grad, 0.25, x_grad);
    EXPECT_EQ(x_grad, (std::vector<float>{2, 3}));
  }
  EXPECT_EQ(context.GetStats().total.compiles, 2);
}

// The gradient of the weights of a 2-to-1 inner product.
class WeightsGradient
    : public paddle::OneDNNHandlerT<float, dnnl::inner_product_forward,
                                    dnnl::inner_product_backward_data,
                                    dnnl::inner_product_backward_weights> {
 public:
  explicit WeightsGradient(const OneDNNContext& dev_ctx)
      : OneDNNHandlerT(dev_ctx, "fc") {
    if (isBwdCached()) return;
    const auto row = [](int size) {
      return dnnl::memory::desc({1, size}, dnnl::memory::data_type::f32,
                                dnnl::memory::format_tag::ab);
    };
    AcquireForwardPrimitiveDescriptor(dnnl::prop_kind::forward_training, row(2),
                                      row(2), row(1));
    AcquireBackwardPrimitiveDescriptor(row(2), row(2), row(1));
    AcquireBackwardWeightsPrimitiveDescriptor(row(2), row(2), row(1));
  }
};

TEST(Handler, RunsABackwardPassForWeights) {
  Context context;
  const OneDNNContext dev_ctx(context);
  const std::vector<float> x = {2, 3};
  for (float out_grad : {1.0F, 10.0F}) {
    std::vector<float> gradient(2);
    const WeightsGradient handler(dev_ctx);
    handler.AcquireBackwardWeightsPrimitive()->execute(
        OneDNNContext::tls().get_stream(),
        {{DNNL_ARG_SRC, *handler.AcquireSrcMemory(x)},
         {DNNL_ARG_DIFF_DST, *handler.AcquireDiffDstMemory({&out_grad, 1})},
         {DNNL_ARG_DIFF_WEIGHTS, *handler.AcquireDiffWeightsMemory(gradient)}});
    EXPECT_EQ(gradient, (std::vector<float>{2 * out_grad, 3 * out_grad}));
  }
  EXPECT_EQ(context.GetStats().total.compiles, 3);
}

TEST(Handler, LeavesTheCallersAttributesAlone) {
  struct Fused : paddle::OneDNNHandlerT<float, dnnl::matmul> {
    Fused(const OneDNNContext& dev_ctx, const dnnl::primitive_attr& attributes)
        : OneDNNHandlerT(dev_ctx, "key") {
      const dnnl::memory::desc one({1, 1}, dnnl::memory::data_type::f32,
                                   dnnl::memory::format_tag::ab);
      AcquireForwardPrimitiveDescriptor(attributes, one, one, one);
    }
  };
  Context context;
  const OneDNNContext dev_ctx(context);
  const dnnl::primitive_attr attributes;
  const Fused handler(dev_ctx, attributes);
  EXPECT_EQ(attributes.get_scratchpad_mode(), dnnl::scratchpad_mode::library);
}

TEST(Handler, MisuseThrows) {
  Context context;
  const OneDNNContext dev_ctx(context);
  std::vector<float> values(8);
  EXPECT_THROW(examples::MatmulKernel(dev_ctx, values, values, 2, 4, 4, values),
               paddle::Error);
  const paddle::OneDNNHandlerT<float, dnnl::matmul> undescribed(dev_ctx, "key");
  EXPECT_THROW(undescribed.AcquireForwardPrimitive(), paddle::Error);
}

}  // namespace
}  // namespace primcache::test::handler_test
