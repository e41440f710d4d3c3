#include "examples/decoder/decoder.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "primcache/status_macros.h"

namespace decoder {
namespace {

using primcache::Algorithm;
using primcache::Tensor;

// `count` rows of `values` from row `first`, for which it grows if it must.
Tensor Rows(std::vector<float>& values, int64_t count, int64_t width,
            int64_t first = 0) {
  values.resize(std::max<size_t>(values.size(), (first + count) * width));
  return {std::span(values).subspan(first * width), {count, width}};
}

}  // namespace

absl::Status Decoder::LookUp(std::span<const int64_t> tokens) {
  const primcache::TensorDesc row = {model_.words.desc().type,
                                     {1, model_.width}};
  const size_t bytes = *ByteSize(row);
  for (int64_t at = 0; int64_t token : tokens) {
    if (token < 0 || token >= model_.words.desc().dims[0])
      return absl::InvalidArgumentError(
          absl::StrCat("there is no token ", token));
    RETURN_IF_ERROR(
        Reorder(context_,
                {static_cast<const char*>(model_.words.data()) + token * bytes,
                 bytes, row},
                Rows(x_, 1, model_.width, at++)));
  }
  return absl::OkStatus();
}

void Decoder::FindTurns(int64_t count) {
  const int64_t half = model_.depth / 2;
  turns_.resize(count * model_.depth);
  for (int64_t i = 0; i < half; ++i) {
    const double rate =
        std::pow(model_.rotary_base,
                 -static_cast<double>(i) / static_cast<double>(half));
    for (int64_t at = 0; at < count; ++at) {
      const double angle = static_cast<double>(length_ + at) * rate;
      turns_[2 * at * half + i] = static_cast<float>(std::cos(angle));
      turns_[(2 * at + 1) * half + i] = static_cast<float>(std::sin(angle));
    }
  }
}

void Decoder::Rotate(const Tensor& rows) const {
  const int64_t half = model_.depth / 2;
  auto* head = static_cast<float*>(rows.data());
  for (int64_t at = 0; at < rows.desc().dims[0]; ++at) {
    const float* turn = &turns_[2 * at * half];
    for (const float* end = head + rows.desc().dims[1]; head < end;
         head += 2 * half) {
      for (int64_t i = 0; i < half; ++i) {
        const float a = head[i];
        const float b = head[half + i];
        head[i] = a * turn[i] - b * turn[half + i];
        head[half + i] = b * turn[i] + a * turn[half + i];
      }
    }
  }
}

absl::Status Decoder::Apply(const Model::Linear& linear, const Tensor& from,
                            const Tensor& to, primcache::PostOps post_ops) {
  return InnerProduct(
      context_, from, linear, to,
      {.post_ops = std::move(post_ops), .dynamic_int8 = model_.int8});
}

absl::Status Decoder::Normalize(const examples::Owned& scale,
                                const Tensor& from, const Tensor& to) {
  return LayerNormalization(
      context_, from, to,
      {.scale = scale.tensor, .epsilon = model_.epsilon, .rms = true});
}

absl::Status Decoder::RunLayer(const Model::Layer& layer, Cache& cache,
                               int64_t count) {
  const int64_t key_width = model_.key_heads * model_.depth;
  const Tensor x = Rows(x_, count, model_.width);
  const Tensor normal = Rows(normal_, count, model_.width);
  const Tensor queries = Rows(queries_, count, model_.width);
  const Tensor keys = Rows(cache.keys, count, key_width, length_);
  const Tensor mixed = Rows(mixed_, count, model_.width);
  RETURN_IF_ERROR(Normalize(layer.attention_norm, x, normal));
  RETURN_IF_ERROR(Apply(layer.query, normal, queries));
  RETURN_IF_ERROR(Apply(layer.key, normal, keys));
  RETURN_IF_ERROR(Apply(layer.value, normal,
                        Rows(cache.values, count, key_width, length_)));
  Rotate(queries);
  Rotate(keys);
  // Each head is a view of the rows, so nothing is transposed or copied.
  const auto by_head = [&](std::vector<float>& rows, int64_t heads,
                           int64_t length) {
    return Tensor(rows, {heads, length, model_.depth},
                  primcache::Layout::Tag("bac"));
  };
  RETURN_IF_ERROR(
      Attention(context_, by_head(queries_, model_.heads, count),
                by_head(cache.keys, model_.key_heads, length_ + count),
                by_head(cache.values, model_.key_heads, length_ + count),
                by_head(mixed_, model_.heads, count), {.causal = true}));
  RETURN_IF_ERROR(Apply(layer.out, mixed, x, {Algorithm::kAccumulate}));

  const Tensor gates = Rows(gates_, count, model_.inner_width);
  const Tensor wide = Rows(wide_, count, model_.inner_width);
  RETURN_IF_ERROR(Normalize(layer.norm, x, normal));
  RETURN_IF_ERROR(Apply(layer.gate, normal, gates, {Algorithm::kSwish}));
  RETURN_IF_ERROR(Apply(layer.up, normal, wide, {{Algorithm::kMul, gates}}));
  return Apply(layer.down, wide, x, {Algorithm::kAccumulate});
}

absl::StatusOr<std::span<const float>> Decoder::Run(
    std::span<const int64_t> tokens, int64_t wanted) {
  const int64_t count = std::ssize(tokens);
  if (wanted < 1 || count < wanted || length_ + count > model_.most_tokens)
    return absl::InvalidArgumentError(
        absl::StrCat("a text has ", length_ + count,
                     " tokens, and may have 1 to ", model_.most_tokens));
  RETURN_IF_ERROR(LookUp(tokens));
  FindTurns(count);
  for (size_t i = 0; i < caches_.size(); ++i) {
    RETURN_IF_ERROR(RunLayer(model_.layers[i], caches_[i], count));
  }
  const int64_t words = model_.words.desc().dims[0];
  const Tensor last = Rows(x_, wanted, model_.width, count - wanted);
  RETURN_IF_ERROR(Normalize(model_.last_norm, last, last));
  RETURN_IF_ERROR(Apply(model_.head, last, Rows(logits_, wanted, words)));
  length_ += count;
  return std::span<const float>(logits_).first(wanted * words);
}

}  // namespace decoder
