// A Llama-style language model, such as SmolLM2, on primcache's typed ops.

#ifndef PRIMCACHE_EXAMPLES_DECODER_DECODER_H_
#define PRIMCACHE_EXAMPLES_DECODER_DECODER_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "examples/decoder/safetensors.h"
#include "primcache/primcache.h"

namespace decoder {

// Immutable, so threads share it.
struct Model {
  // From a folder with config.json and model.safetensors. The weights become
  // f32. With `int8`, primcache quantizes them as it packs them.
  static absl::StatusOr<Model> Load(primcache::Context& context,
                                    const std::string& folder, bool int8);

  using Linear = primcache::Weights;  // [outputs, inputs].
  struct Layer {
    examples::Owned attention_norm;
    Linear query, key, value, out;
    examples::Owned norm;
    Linear gate, up, down;
  };

  examples::Safetensors file;
  bool int8 = false;
  int64_t width = 0;
  int64_t inner_width = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t depth = 0;
  int64_t most_tokens = 0;
  float epsilon = 0;
  double rotary_base = 0;
  primcache::ConstTensor words;
  std::vector<Layer> layers;
  examples::Owned last_norm;
  Linear head;
};

// One text so far: its keys and values, and working memory.
class Decoder {
 public:
  Decoder(primcache::Context& context, const Model& model)
      : context_(context), model_(model), caches_(model.layers.size()) {}

  void Restart() { length_ = 0; }
  // Appends `tokens`, and gives the logits that follow each of the last
  // `wanted` of them. They are valid until the next call.
  absl::StatusOr<std::span<const float>> Run(std::span<const int64_t> tokens,
                                             int64_t wanted = 1);

 private:
  // Each is [tokens, key heads, depth].
  struct Cache {
    std::vector<float> keys, values;
  };

  absl::Status LookUp(std::span<const int64_t> tokens);
  // Fills `turns_` for the next `count` positions.
  void FindTurns(int64_t count);
  void Rotate(const primcache::Tensor& rows) const;
  absl::Status Apply(const Model::Linear& linear, const primcache::Tensor& from,
                     const primcache::Tensor& to,
                     primcache::PostOps post_ops = {});
  absl::Status Normalize(const examples::Owned& scale,
                         const primcache::Tensor& from,
                         const primcache::Tensor& to);
  absl::Status RunLayer(const Model::Layer& layer, Cache& cache, int64_t count);

  primcache::Context& context_;
  const Model& model_;
  std::vector<Cache> caches_;
  int64_t length_ = 0;
  // For each new token, the cosines and then the sines of its rotary angles.
  std::vector<float> turns_;
  std::vector<float> x_, normal_, queries_, mixed_, gates_, wide_, logits_;
};

}  // namespace decoder

#endif  // PRIMCACHE_EXAMPLES_DECODER_DECODER_H_
