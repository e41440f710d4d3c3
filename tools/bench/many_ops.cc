// What a cached call costs among many ops, entries and sessions.

#include <deque>
#include <functional>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/by_hand.h"
#include "bench/tiny_matmul.h"

namespace primcache::bench {
namespace {

using dnnl::algorithm;
constexpr dnnl::prop_kind kInference = dnnl::prop_kind::forward_inference;

// 40 layers of different sizes, each of five ops that take 1 to 5 us by hand.
class SmallModel {
 public:
  SmallModel() {
    for (int64_t rows = 1; rows <= 8; ++rows) {
      for (int64_t width : {48, 56, 64, 72, 80})
        layers_.push_back(Hold(rows, width));
    }
  }

  void ThroughCache(Context& context) {
    for (const Layer& layer : layers_) {
      const int64_t m = layer.rows;
      const int64_t n = layer.width;
      Must(Matmul(context, {x_, {m, n}}, {weights_, {n, n}}, {y_, {m, n}}));
      Must(Binary(context, Algorithm::kAdd, {y_, {m, n}}, {x_, {m, n}},
                  {z_, {m, n}}));
      Must(LayerNormalization(context, {z_, {m, n}}, {y_, {m, n}}));
      Must(Eltwise(context, {y_, {m, n}}, {z_, {m, n}}, Algorithm::kGeluErf));
      Must(Softmax(context, {z_, {m, n}}, {x_, {m, n}}));
      x_.swap(z_);
    }
    MoveBuffers();
  }

  void ByHand(dnnl_stream_t stream) {
    for (Layer& layer : layers_) {
      layer.matmul.Run(stream, {x_.data(), weights_.data(), y_.data()});
      layer.add.Run(stream, {y_.data(), x_.data(), z_.data()});
      layer.norm.Run(stream, {z_.data(), y_.data()});
      layer.gelu.Run(stream, {y_.data(), z_.data()});
      layer.softmax.Run(stream, {z_.data(), x_.data()});
      x_.swap(z_);
    }
    MoveBuffers();
  }

 private:
  struct Layer {
    int64_t rows;
    int64_t width;
    HeldPrimitive matmul;
    HeldPrimitive add;
    HeldPrimitive norm;
    HeldPrimitive gelu;
    HeldPrimitive softmax;
  };

  // So that no op finds its tensors where they were in the last pass.
  void MoveBuffers() {
    x_.swap(y_);
    y_.swap(z_);
  }

  static Layer Hold(int64_t rows, int64_t width) {
    const dnnl::engine& cpu = CpuEngine();
    const dnnl::memory::desc desc = Plain({rows, width});
    const dnnl::primitive_attr attributes = UserScratchpad();
    const std::initializer_list<int> unary = {DNNL_ARG_SRC, DNNL_ARG_DST};
    return {rows,
            width,
            {DescribeMatmul(rows, width, width),
             {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}},
            {dnnl::binary::primitive_desc(cpu, algorithm::binary_add, desc,
                                          desc, desc, attributes),
             {DNNL_ARG_SRC_0, DNNL_ARG_SRC_1, DNNL_ARG_DST}},
            {dnnl::layer_normalization_forward::primitive_desc(
                 cpu, kInference, desc, desc, 1e-5F,
                 dnnl::normalization_flags::none, attributes),
             unary},
            {dnnl::eltwise_forward::primitive_desc(cpu, kInference,
                                                   algorithm::eltwise_gelu_erf,
                                                   desc, desc, attributes),
             unary},
            {dnnl::softmax_forward::primitive_desc(cpu, kInference,
                                                   algorithm::softmax_accurate,
                                                   desc, desc, 1, attributes),
             unary}};
  }

  std::vector<Layer> layers_;
  std::vector<float> weights_ = std::vector<float>(size_t{80} * 80, 0.01F);
  std::vector<float> x_ = std::vector<float>(size_t{8} * 80, 0.5F);
  std::vector<float> y_ = x_;
  std::vector<float> z_ = x_;
};

Side Repeat(const std::function<void()>& body, int64_t iterations) {
  return {[body](benchmark::State& state) {
            body();
            for (auto _ : state) body();
          },
          iterations};
}

Figures MeasureMixed() {
  Context context({.take_over_onednn_cache = true});
  SmallModel model;
  const dnnl::stream stream(CpuEngine());
  const std::vector<Timings> times =
      Interleave({Repeat([&] { model.ThroughCache(context); }, 10),
                  Repeat([&] { model.ByHand(stream.get()); }, 10)},
                 kTinyRounds);
  return {{"mixed_call_over_held", Ratio(times[0], times[1])},
          {"mixed_held_ns", 1e9 * Median(times[1]) / 200}};
}

// Large crowds are many sessions of the same ops, since a process cannot map
// 100,000 kernels. Calls go to one entry, or to any, in no fixed order.
class Crowd {
 public:
  Crowd(int ops, int sessions) : ops_(ops), entries_(ops * sessions) {
    for (int entry = 0; entry < entries_; ++entry) Call(entry);
  }

  void CallOne() { Call(0); }
  void CallAny() { Call(static_cast<int>(random_() % entries_)); }

 private:
  void Call(int entry) {
    set_cur_session_id(1 + entry / ops_);
    const Tensor tensor(values_, {64});
    Must(Eltwise(context_, tensor, tensor,
                 {Algorithm::kRelu, static_cast<float>(entry % ops_)}));
  }

  Context context_{
      {.budget_bytes = kUnlimited, .take_over_onednn_cache = true}};
  const int ops_;
  const int entries_;
  std::minstd_rand random_{1};
  std::vector<float> values_ = std::vector<float>(64);
};

Figures MeasureScale() {
  const SessionScope restore(kDefaultSession);
  const std::pair<int, int> sizes[] = {{10, 1},   {1000, 1},  {10, 100},
                                       {1, 1000}, {100, 100}, {100, 1000}};
  std::deque<Crowd> crowds;
  std::vector<Side> sides;
  for (const auto& [ops, sessions] : sizes) {
    Crowd& crowd = crowds.emplace_back(ops, sessions);
    sides.push_back(Repeat([&] { crowd.CallOne(); }, kTinyCalls));
    sides.push_back(Repeat([&] { crowd.CallAny(); }, kTinyCalls));
  }
  const std::vector<Timings> times = Interleave(sides, 31);
  Figures figures = {
      {"call_100k_entries_over_10", Ratio(times[times.size() - 2], times[0])}};
  for (size_t i = 0; i < times.size(); ++i) {
    const auto [ops, sessions] = sizes[i / 2];
    figures[absl::StrCat(i % 2 == 0 ? "one" : "any", "_of_", ops * sessions,
                         "_entries_in_", sessions, "_sessions_ns")] =
        1e9 * Median(times[i]);
  }
  return figures;
}

const Registration kMixed({{"mixed_call_over_held"}, MeasureMixed});
const Registration kScale({{"call_100k_entries_over_10"}, MeasureScale});

}  // namespace
}  // namespace primcache::bench
