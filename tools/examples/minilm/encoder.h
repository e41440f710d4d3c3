// A BERT sentence encoder, such as all-MiniLM-L6-v2, on primcache's typed ops.

#ifndef PRIMCACHE_EXAMPLES_MINILM_ENCODER_H_
#define PRIMCACHE_EXAMPLES_MINILM_ENCODER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "examples/safetensors.h"
#include "primcache/primcache.h"

namespace minilm {

// Immutable, so threads share it.
struct Model {
  // From a folder with config.json and model.safetensors.
  static absl::StatusOr<Model> Load(const std::string& folder);

  struct Linear {
    primcache::Weights weights;  // [outputs, inputs].
    primcache::ConstTensor bias;
  };
  struct Layer {
    // For the queries, the keys and the values.
    std::array<Linear, 3> attention_in;
    Linear attention_out;
    primcache::NormalizationOptions attention_norm;
    Linear expand;
    Linear contract;
    primcache::NormalizationOptions norm;
  };

  // The sum of each token's three embeddings, as [tokens, width], in `rows`.
  absl::StatusOr<primcache::ConstTensor> LookUp(std::span<const int64_t> tokens,
                                                std::vector<float>& rows) const;
  std::vector<primcache::Weights> AllWeights() const;

  examples::Safetensors file;
  // Keeps the biases, scales and shifts.
  std::vector<std::shared_ptr<const void>> vectors;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t inner_width = 0;
  primcache::ConstTensor words;
  primcache::ConstTensor positions;
  primcache::ConstTensor segments;
  primcache::NormalizationOptions first_norm;
  std::vector<Layer> layers;
};

// One thread's working memory.
class Encoder {
 public:
  Encoder(primcache::Context& context, const Model& model)
      : context_(context), model_(model) {}

  // From Model::LookUp()'s rows to their mean, scaled to a length of 1.
  absl::Status Encode(const primcache::ConstTensor& rows,
                      std::span<float> embedding);

 private:
  absl::Status Apply(const Model::Linear& linear, const primcache::Tensor& from,
                     const primcache::Tensor& to,
                     primcache::PostOps post_ops = {});
  absl::Status Attend(const Model::Layer& layer, const primcache::Tensor& x);

  primcache::Context& context_;
  const Model& model_;
  std::vector<float> x_;
  std::vector<float> mixed_;
  std::vector<float> wide_;
};

}  // namespace minilm

#endif  // PRIMCACHE_EXAMPLES_MINILM_ENCODER_H_
