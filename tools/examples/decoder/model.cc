#include <algorithm>
#include <fstream>
#include <memory>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "examples/decoder/decoder.h"
#include "nlohmann/json.hpp"

namespace decoder {
namespace {

using examples::Owned;
using primcache::DataType;

// These throw absl::BadStatusOrAccess.
struct Loader {
  static void Must(const absl::Status& status) {
    if (!status.ok()) throw absl::BadStatusOrAccess(status);
  }

  // New memory, and `fill` to write it.
  static Owned Make(const primcache::TensorDesc& desc, auto fill) {
    const size_t bytes = ByteSize(desc).value();
    const std::shared_ptr<std::byte[]> memory(new std::byte[bytes]);
    const primcache::Tensor tensor(memory.get(), bytes, desc);
    fill(tensor);
    return {tensor, memory};
  }

  Owned Floats(const std::string& name, const primcache::Dims& dims) const {
    const Owned stored = file.Borrow(name + ".weight", dims).value();
    return Make({DataType::kF32, dims}, [&](const primcache::Tensor& floats) {
      Must(Reorder(context, stored.tensor, floats));
    });
  }

  primcache::Weights Linear(const std::string& name, int64_t inputs,
                            int64_t outputs) const {
    const Owned values = Floats(name, {outputs, inputs});
    return primcache::Weights::HandOver(values.tensor, values.owner);
  }

  primcache::Context& context;
  const examples::Safetensors& file;
};

void Configure(const nlohmann::json& config, const Loader& load, Model& model) {
  const int64_t width = model.width = config.at("hidden_size");
  const int64_t inner = model.inner_width = config.at("intermediate_size");
  model.heads = config.at("num_attention_heads");
  model.key_heads = config.at("num_key_value_heads");
  model.most_tokens = config.at("max_position_embeddings");
  model.epsilon = config.at("rms_norm_eps");
  model.rotary_base = config.at("rope_theta");
  if (config.at("model_type") != "llama" || config.at("hidden_act") != "silu" ||
      !config.value("rope_scaling", nlohmann::json()).is_null() ||
      config.value("attention_bias", false) ||
      config.value("mlp_bias", false) ||
      std::min({width, inner, model.heads, model.key_heads}) < 1 ||
      width % (2 * model.heads) != 0)
    throw std::invalid_argument(
        "it is not a Llama with SiLU, plain rotary positions and no biases");
  model.depth = width / model.heads;
  const int64_t keys = model.key_heads * model.depth;
  model.words =
      model.file.Get("model.embed_tokens.weight", {-1, width}).value();
  for (int i = 0; i < config.at("num_hidden_layers"); ++i) {
    const std::string name = absl::StrCat("model.layers.", i, ".");
    model.layers.push_back(
        {load.Floats(name + "input_layernorm", {width}),
         load.Linear(name + "self_attn.q_proj", width, width),
         load.Linear(name + "self_attn.k_proj", width, keys),
         load.Linear(name + "self_attn.v_proj", width, keys),
         load.Linear(name + "self_attn.o_proj", width, width),
         load.Floats(name + "post_attention_layernorm", {width}),
         load.Linear(name + "mlp.gate_proj", width, inner),
         load.Linear(name + "mlp.up_proj", width, inner),
         load.Linear(name + "mlp.down_proj", inner, width)});
  }
  model.last_norm = load.Floats("model.norm", {width});
  model.head = load.Linear(config.value("tie_word_embeddings", false)
                               ? "model.embed_tokens"
                               : "lm_head",
                           width, model.words.desc().dims[0]);
}

}  // namespace

absl::StatusOr<Model> Model::Load(primcache::Context& context,
                                  const std::string& folder, bool int8) {
  try {
    Model model;
    model.int8 = int8;
    model.file =
        examples::Safetensors::Open(folder + "/model.safetensors").value();
    Configure(nlohmann::json::parse(std::ifstream(folder + "/config.json")),
              {context, model.file}, model);
    return model;
  } catch (const absl::BadStatusOrAccess& error) {
    return error.status();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(folder + "/config.json: " + error.what());
  }
}

}  // namespace decoder
