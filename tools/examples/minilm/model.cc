#include <fstream>

#include "absl/strings/str_cat.h"
#include "examples/minilm/encoder.h"
#include "nlohmann/json.hpp"

namespace minilm {
namespace {

using primcache::ConstTensor;

std::span<const float> Floats(const ConstTensor& tensor) {
  return {static_cast<const float*>(tensor.data()),
          tensor.bytes() / sizeof(float)};
}

// These throw absl::BadStatusOrAccess.
class Loader {
 public:
  Loader(Model& model, float epsilon) : model_(model), epsilon_(epsilon) {}

  ConstTensor Get(const std::string& name, const primcache::Dims& dims) const {
    const ConstTensor tensor = model_.file.Get(name, dims).value();
    if (tensor.desc().type != primcache::DataType::kF32)
      throw absl::BadStatusOrAccess(
          absl::InvalidArgumentError("the model's " + name + " is not f32"));
    return tensor;
  }

  // Read in place, a small tensor would keep its large neighbours in memory.
  ConstTensor Copy(const std::string& name, int64_t count) const {
    const std::span<const float> stored = Floats(Get(name, {count}));
    const auto values =
        std::make_shared<std::vector<float>>(stored.begin(), stored.end());
    model_.vectors.push_back(values);
    return {*values, {count}};
  }

  primcache::NormalizationOptions Norm(const std::string& name) const {
    return {.scale = Copy(name + "LayerNorm.weight", model_.width),
            .shift = Copy(name + "LayerNorm.bias", model_.width),
            .epsilon = epsilon_};
  }

  Model::Linear Linear(const std::string& name, int64_t inputs,
                       int64_t outputs) const {
    const examples::Owned values =
        model_.file.Borrow(name + ".weight", {outputs, inputs}).value();
    return {primcache::Weights::HandOver(values.tensor, values.owner),
            Copy(name + ".bias", outputs)};
  }

 private:
  Model& model_;
  const float epsilon_;
};

void Configure(const nlohmann::json& config, Model& model) {
  const int64_t width = model.width = config.at("hidden_size");
  model.heads = config.at("num_attention_heads");
  model.inner_width = config.at("intermediate_size");
  if (config.at("model_type") != "bert" || config.at("hidden_act") != "gelu" ||
      std::min({width, model.heads, model.inner_width}) < 1 ||
      width % model.heads != 0)
    throw std::invalid_argument("it is not a BERT with GELU");
  const Loader load(model, config.at("layer_norm_eps"));
  model.words = load.Get("embeddings.word_embeddings.weight", {-1, width});
  model.positions =
      load.Get("embeddings.position_embeddings.weight", {-1, width});
  model.segments =
      load.Get("embeddings.token_type_embeddings.weight", {2, width});
  model.first_norm = load.Norm("embeddings.");
  for (int i = 0; i < config.at("num_hidden_layers"); ++i) {
    const std::string name = absl::StrCat("encoder.layer.", i, ".");
    model.layers.push_back(
        {{load.Linear(name + "attention.self.query", width, width),
          load.Linear(name + "attention.self.key", width, width),
          load.Linear(name + "attention.self.value", width, width)},
         load.Linear(name + "attention.output.dense", width, width),
         load.Norm(name + "attention.output."),
         load.Linear(name + "intermediate.dense", width, model.inner_width),
         load.Linear(name + "output.dense", model.inner_width, width),
         load.Norm(name + "output.")});
  }
}

}  // namespace

absl::StatusOr<Model> Model::Load(const std::string& folder) {
  try {
    Model model;
    model.file =
        examples::Safetensors::Open(folder + "/model.safetensors").value();
    Configure(nlohmann::json::parse(std::ifstream(folder + "/config.json")),
              model);
    return model;
  } catch (const absl::BadStatusOrAccess& error) {
    return error.status();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(folder + "/config.json: " + error.what());
  }
}

absl::StatusOr<ConstTensor> Model::LookUp(std::span<const int64_t> tokens,
                                          std::vector<float>& rows) const {
  const int64_t length = std::ssize(tokens);
  if (length < 1 || length > positions.desc().dims[0])
    return absl::InvalidArgumentError(
        absl::StrCat("a request has ", length, " tokens, and may have 1 to ",
                     positions.desc().dims[0]));
  rows.resize(length * width);
  for (int64_t at = 0; at < length; ++at) {
    if (tokens[at] < 0 || tokens[at] >= words.desc().dims[0])
      return absl::InvalidArgumentError(
          absl::StrCat("there is no token ", tokens[at]));
    for (int64_t i = 0; i < width; ++i)
      rows[at * width + i] = Floats(words)[tokens[at] * width + i] +
                             Floats(segments)[i] +
                             Floats(positions)[at * width + i];
  }
  return ConstTensor(rows, {length, width});
}

std::vector<primcache::Weights> Model::AllWeights() const {
  std::vector<primcache::Weights> all;
  for (const Layer& layer : layers)
    all.insert(all.end(),
               {layer.attention_in[0].weights, layer.attention_in[1].weights,
                layer.attention_in[2].weights, layer.attention_out.weights,
                layer.expand.weights, layer.contract.weights});
  return all;
}

}  // namespace minilm
