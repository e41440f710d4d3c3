// Whether the budget holds for each of Paddle's three ways to use a handler,
// and what that costs a handler with no key.

#include <algorithm>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "bench/child.h"
#include "bench/growth.h"
#include "bench/harness.h"
#include "examples/paddle_style/kernels.h"

namespace primcache::bench {
namespace {

using paddle::OneDNNContext;

constexpr int kWidths = 1500;
constexpr int64_t kChannels = 16;

struct HandlerTensors {
  std::vector<float> in = std::vector<float>(size_t{256} * kWidths, 0.25F);
  std::vector<float> out = in;
};

void Keyless(const OneDNNContext& dev_ctx, HandlerTensors& t, int64_t width) {
  examples::KeylessMatmulKernel(dev_ctx, t.in, t.in, width, 64, 64, t.out);
}

void Keyed(const OneDNNContext& dev_ctx, HandlerTensors& t, int64_t width) {
  examples::Conv2dKernel(dev_ctx, t.in.data(), t.in.data(),
                         {.filter_name = "filter",
                          .input_dims = {1, kChannels, 4, width},
                          .filter_dims = {kChannels, kChannels, 3, 3},
                          .paddings = {1, 1}},
                         t.out.data());
}

void InABlob(const OneDNNContext& dev_ctx, HandlerTensors& t, int64_t width) {
  examples::Upsample2xKernel(dev_ctx, "filter", t.in.data(), t.in.data(),
                             {1, kChannels, 2, width}, t.out.data());
}

Figures MeasureGrowth() {
  Figures figures;
  double& worst = figures["handler_growth_over_budget"];
  for (const auto& way : {std::pair("keyless", &Keyless),
                          {"keyed", &Keyed},
                          {"blob", &InABlob}}) {
    const double ratio = InChild([&] {
      HandlerTensors tensors;
      return PeakGrowthOverBudget({.budget_bytes = kSmallBudget}, kWidths,
                                  [&](Context& context, int widths) {
                                    const OneDNNContext dev_ctx(context);
                                    for (int width = 1; width <= widths;
                                         ++width)
                                      way.second(dev_ctx, tensors, width);
                                  });
    });
    figures[std::string("handler_growth_over_budget_") + way.first] = ratio;
    worst = std::max(worst, ratio);
  }
  return figures;
}

// The steps of Paddle's own handler with no key.
void PlainMatmul(const dnnl::engine& engine, HandlerTensors& t, int64_t rows) {
  const auto desc = [](int64_t m) {
    return dnnl::memory::desc({m, 64}, dnnl::memory::data_type::f32,
                              dnnl::memory::format_tag::ab);
  };
  const dnnl::matmul::primitive_desc op(engine, desc(rows), desc(64),
                                        desc(rows), dnnl::primitive_attr());
  dnnl::matmul(op).execute(
      OneDNNContext::tls().get_stream(),
      {{DNNL_ARG_SRC, {op.src_desc(), engine, t.in.data()}},
       {DNNL_ARG_WEIGHTS, {op.weights_desc(), engine, t.in.data()}},
       {DNNL_ARG_DST, {op.dst_desc(), engine, t.out.data()}}});
}

// Each round has a context of its own, since the capacity is the process's.
Side Repeated(bool at_1024, auto call) {
  return {[=](benchmark::State& state) {
            constexpr int64_t kRepeatedWidths = 16;
            Context context({.budget_bytes = kSmallBudget});
            if (at_1024) dnnl::set_primitive_cache_capacity(1024);
            const OneDNNContext dev_ctx(context);
            HandlerTensors tensors;
            int64_t calls = 0;
            const auto next = [&] {
              call(dev_ctx, tensors, 2 + calls++ % kRepeatedWidths);
            };
            for (int i = 0; i < 8 * kRepeatedWidths; ++i) {
              next();
              context.AwaitBackgroundWork();
            }
            for (auto _ : state) next();
          },
          2000};
}

Figures MeasureKeyless() {
  const std::vector<Timings> times = Interleave(
      {Repeated(false, Keyless), Repeated(true, Keyless),
       Repeated(
           true,
           [](const OneDNNContext& dev_ctx, HandlerTensors& t, int64_t rows) {
             PlainMatmul(dev_ctx.GetEngine(), t, rows);
           })},
      21);
  return {{"keyless_over_cache_of_1024", Ratio(times[0], times[1])},
          {"keyless_over_plain_onednn", Ratio(times[0], times[2])},
          {"keyless_call_ns", 1e9 * Median(times[0])}};
}

const Registration kGrowth({{"handler_growth_over_budget"}, MeasureGrowth});
const Registration kKeyless({{"keyless_over_cache_of_1024",
                              "keyless_over_plain_onednn"},
                             MeasureKeyless});

}  // namespace
}  // namespace primcache::bench
