#include "examples/minilm/encoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/status_macros.h"

namespace minilm {
namespace {

using primcache::Algorithm;
using primcache::ConstTensor;
using primcache::Layout;
using primcache::Tensor;

Tensor Room(std::vector<float>& values, const primcache::Dims& dims) {
  size_t count = 1;
  for (int64_t dim : dims) count *= dim;
  values.resize(std::max(values.size(), count));
  return {values, dims};
}

}  // namespace

absl::Status Encoder::Apply(const Model::Linear& linear, const Tensor& from,
                            const Tensor& to, primcache::PostOps post_ops) {
  return InnerProduct(context_, from, linear.weights, to,
                      {.bias = linear.bias, .post_ops = std::move(post_ops)});
}

absl::Status Encoder::Attend(const Model::Layer& layer, const Tensor& x) {
  const int64_t length = x.desc().dims[0];
  const int64_t width = model_.width;
  const int64_t heads = model_.heads;
  const int64_t depth = width / heads;
  // Each head is a view of the rows, so nothing is transposed.
  const auto by_head = [&](std::span<float> rows) {
    return Tensor(rows, {heads, length, depth}, Layout::Tag("bac"));
  };
  Room(wide_, {3, length, width});
  Tensor inputs[3];
  for (int i = 0; i < 3; ++i) {
    const std::span<float> rows =
        std::span(wide_).subspan(i * length * width, length * width);
    TRY(Apply(layer.attention_in[i], x, {rows, {length, width}}));
    inputs[i] = by_head(rows);
  }
  const Tensor mixed = Room(mixed_, {length, width});
  TRY(Attention(context_, inputs[0], inputs[1], inputs[2], by_head(mixed_)));
  TRY(Apply(layer.attention_out, mixed, x, {Algorithm::kAccumulate}));
  return LayerNormalization(context_, x, x, layer.attention_norm);
}

absl::Status Encoder::Encode(const ConstTensor& rows,
                             std::span<float> embedding) {
  const Tensor x = Room(x_, rows.desc().dims);
  TRY(LayerNormalization(context_, rows, x, model_.first_norm));
  for (const Model::Layer& layer : model_.layers) {
    TRY(Attend(layer, x));
    const Tensor wide = Room(wide_, {rows.desc().dims[0], model_.inner_width});
    TRY(Apply(layer.expand, x, wide, {Algorithm::kGeluErf}));
    TRY(Apply(layer.contract, wide, x, {Algorithm::kAccumulate}));
    TRY(LayerNormalization(context_, x, x, layer.norm));
  }
  // Scaled to a length of 1, the sum is the same as the mean.
  const auto width = static_cast<size_t>(model_.width);
  if (embedding.size() != width)
    return absl::InvalidArgumentError("the embedding has the wrong size");
  std::ranges::fill(embedding, 0.0F);
  for (int64_t row = 0; row < rows.desc().dims[0]; ++row) {
    for (size_t i = 0; i < width; ++i) embedding[i] += x_[row * width + i];
  }
  const float norm = std::sqrt(std::inner_product(
      embedding.begin(), embedding.end(), embedding.begin(), 0.0F));
  for (float& value : embedding) value /= std::max(norm, 1e-12F);
  return absl::OkStatus();
}

}  // namespace minilm
