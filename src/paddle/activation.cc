// Paddle's names for the activations that it fuses.

#include <algorithm>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "primcache/paddle/context.h"

namespace primcache::paddle {
namespace {

struct Activation {
  std::string_view name;
  dnnl::algorithm algorithm;
  float alpha = 0;
  float beta = 0;
};

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr Activation kActivations[] = {
    {"relu", dnnl::algorithm::eltwise_relu},
    {"abs", dnnl::algorithm::eltwise_abs},
    {"clip", dnnl::algorithm::eltwise_clip, -kLargest, kLargest},
    {"gelu", dnnl::algorithm::eltwise_gelu_erf},
    {"gelu_erf", dnnl::algorithm::eltwise_gelu_erf},
    {"gelu_tanh", dnnl::algorithm::eltwise_gelu_tanh},
    {"hard_sigmoid", dnnl::algorithm::eltwise_hardsigmoid, 0.2F, 0.5F},
    {"leaky_relu", dnnl::algorithm::eltwise_relu, 0.02F},
    {"mish", dnnl::algorithm::eltwise_mish},
    {"relu6", dnnl::algorithm::eltwise_clip},
    {"sigmoid", dnnl::algorithm::eltwise_logistic},
    {"sqrt", dnnl::algorithm::eltwise_sqrt},
    {"swish", dnnl::algorithm::eltwise_swish, 1},
    {"tanh", dnnl::algorithm::eltwise_tanh},
    {"hard_swish", dnnl::algorithm::eltwise_hardswish, 1.0F / 6, 0.5F},
};

}  // namespace

void AppendActivation(dnnl::post_ops& post_ops, std::string_view name,
                      std::optional<float> alpha, std::optional<float> beta) {
  if (name.empty()) return;
  const Activation* found =
      std::ranges::find(kActivations, name, &Activation::name);
  if (found == std::end(kActivations)) {
    std::string message = absl::StrCat("there is no fused activation \"",
                                       absl::CHexEscape(name), "\"; there are");
    for (const Activation& known : kActivations)
      absl::StrAppend(&message, " ", known.name);
    throw Error(absl::InvalidArgumentError(message));
  }
  Activation chosen = {name, found->algorithm, alpha.value_or(found->alpha),
                       beta.value_or(found->beta)};
  if (name == "relu6") {
    const float bound = chosen.beta != 0 ? chosen.beta : chosen.alpha;
    chosen.alpha = 0;
    chosen.beta = bound != 0 ? bound : 6;
  }
  try {
    post_ops.append_eltwise(chosen.algorithm, chosen.alpha, chosen.beta);
  } catch (const dnnl::error&) {
    throw Error(absl::InvalidArgumentError(
        absl::StrCat("oneDNN refuses the fused activation ", name,
                     " with alpha ", chosen.alpha, " and beta ", chosen.beta)));
  }
}

void AppendActivation(const OneDNNContext& /*dev_ctx*/,
                      dnnl::post_ops& post_ops, std::string_view name,
                      float alpha, float beta) {
  if (!name.empty()) return AppendActivation(post_ops, name, alpha, beta);
  if (!OneDNNContext::HasDnnAttr("fuse_activation")) return;
  const auto number = [](const std::string& attribute) {
    return OneDNNContext::HasDnnAttr(attribute)
               ? OneDNNContext::GetDnnAttr(attribute).get<float>()
               : 0;
  };
  AppendActivation(
      post_ops, OneDNNContext::GetDnnAttr("fuse_activation").get<std::string>(),
      number("fuse_alpha"), number("fuse_beta"));
}

}  // namespace primcache::paddle
