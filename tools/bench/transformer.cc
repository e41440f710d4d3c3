#include "bench/transformer.h"

#include <cmath>
#include <span>

#include "bench/harness.h"

namespace primcache::bench {
namespace {

constexpr int64_t kWidth = 384;
constexpr int64_t kHeads = 12;
constexpr int64_t kDepth = kWidth / kHeads;
constexpr int64_t kMostRows = 512;

std::vector<float> Wavy(int64_t count, float size) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = size * std::sin(static_cast<float>(i % 1009));
  return values;
}

}  // namespace

Transformer::Transformer(int layers)
    : small_(Wavy(4 * kWidth, 0.5F)),
      input_(Wavy(kMostRows * kWidth, 1)),
      x_(input_),
      queries_(x_),
      mixed_(x_),
      wide_(4 * kMostRows * kWidth, 1),
      scores_(kHeads * kMostRows * kMostRows, 1) {
  const auto weights = [&](int64_t inputs, int64_t outputs) {
    return Weights({values_.emplace_back(Wavy(inputs * outputs, 0.02F)),
                    {inputs, outputs}});
  };
  for (int i = 0; i < layers; ++i) {
    layers_.push_back({weights(kWidth, kWidth), weights(kWidth, kWidth),
                       weights(kWidth, kWidth), weights(kWidth, kWidth),
                       weights(kWidth, 4 * kWidth), weights(4 * kWidth, kWidth),
                       Wavy(kLongest * kWidth, 1), Wavy(kLongest * kWidth, 1)});
  }
}

void Transformer::Run(Context& context, int64_t rows, int64_t history) {
  const Dims features = {rows, kWidth};
  const Layout by_head = Layout::Strided({kDepth, kWidth, 1});
  const ConstTensor vector(small_, {kWidth});
  const NormalizationOptions norm = {.scale = vector, .shift = vector};
  const Tensor x(x_, features);
  const Tensor queries(queries_, features);
  const Tensor wide(wide_, {rows, 4 * kWidth});
  const Tensor scores(scores_, {kHeads, rows, history});
  Must(LayerNormalization(context, {input_, features}, x, norm));
  for (Layer& layer : layers_) {
    const auto newest = [&](std::vector<float>& cache) {
      return Tensor(std::span(cache).subspan((history - rows) * kWidth),
                    features);
    };
    Must(Matmul(context, x, layer.queries, queries, {.bias = vector}));
    Must(Matmul(context, x, layer.keys, newest(layer.key_cache),
                {.bias = vector}));
    Must(Matmul(context, x, layer.values, newest(layer.value_cache),
                {.bias = vector}));
    Must(Matmul(context, {queries_, {kHeads, rows, kDepth}, by_head},
                {layer.key_cache,
                 {kHeads, kDepth, history},
                 Layout::Strided({kDepth, 1, kWidth})},
                scores, {.post_ops = {{Algorithm::kLinear, 0.18F}}}));
    Must(Softmax(context, scores, scores));
    Must(Matmul(context, scores,
                {layer.value_cache, {kHeads, history, kDepth}, by_head},
                {mixed_, {kHeads, rows, kDepth}, by_head}));
    Must(Matmul(context, {mixed_, features}, layer.out, queries,
                {.bias = vector}));
    Must(Binary(context, Algorithm::kAdd, x, queries, x));
    Must(LayerNormalization(context, x, x, norm));
    Must(Matmul(
        context, x, layer.expand, wide,
        {.bias = {small_, {4 * kWidth}}, .post_ops = {Algorithm::kGeluErf}}));
    Must(Matmul(context, wide, layer.contract, x,
                {.bias = vector, .post_ops = {Algorithm::kAccumulate}}));
    Must(LayerNormalization(context, x, x, norm));
  }
}

}  // namespace primcache::bench
