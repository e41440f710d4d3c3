// Paddle's names for the activations that it fuses.

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "primcache/paddle/context.h"

namespace primcache::paddle {
namespace {

struct Activation {
  std::string_view name;
  dnnl::algorithm algorithm;
};

constexpr Activation kActivations[] = {
    {"relu", dnnl::algorithm::eltwise_relu},
    {"abs", dnnl::algorithm::eltwise_abs},
    {"clip", dnnl::algorithm::eltwise_clip},
    {"gelu", dnnl::algorithm::eltwise_gelu_erf},
    {"gelu_erf", dnnl::algorithm::eltwise_gelu_erf},
    {"gelu_tanh", dnnl::algorithm::eltwise_gelu_tanh},
    {"hard_sigmoid", dnnl::algorithm::eltwise_hardsigmoid},
    {"leaky_relu", dnnl::algorithm::eltwise_relu},
    {"mish", dnnl::algorithm::eltwise_mish},
    {"relu6", dnnl::algorithm::eltwise_clip},
    {"sigmoid", dnnl::algorithm::eltwise_logistic},
    {"sqrt", dnnl::algorithm::eltwise_sqrt},
    {"swish", dnnl::algorithm::eltwise_swish},
    {"tanh", dnnl::algorithm::eltwise_tanh},
    {"hard_swish", dnnl::algorithm::eltwise_hardswish},
};

template <typename T>
T Attribute(const std::string& name) {
  return OneDNNContext::HasDnnAttr(name)
             ? OneDNNContext::GetDnnAttr(name).get<T>()
             : T();
}

}  // namespace

void AppendActivation(const OneDNNContext& /*dev_ctx*/,
                      dnnl::post_ops& post_ops, std::string_view name,
                      float alpha, float beta) {
  std::string fused;
  if (name.empty()) {
    name = fused = Attribute<std::string>("fuse_activation");
    if (name.empty()) return;
    alpha = Attribute<float>("fuse_alpha");
    beta = Attribute<float>("fuse_beta");
  }
  const Activation* found =
      std::ranges::find(kActivations, name, &Activation::name);
  if (found == std::end(kActivations)) {
    std::string message = absl::StrCat("there is no fused activation \"",
                                       absl::CHexEscape(name), "\"; there are");
    for (const Activation& known : kActivations)
      absl::StrAppend(&message, " ", known.name);
    throw Error(absl::InvalidArgumentError(message));
  }
  // Or every result would be 0.
  if (name == "relu6" && alpha == 0 && beta == 0) beta = 6;
  try {
    post_ops.append_eltwise(found->algorithm, alpha, beta);
  } catch (const dnnl::error&) {
    throw Error(absl::InvalidArgumentError(
        absl::StrCat("oneDNN refuses the fused activation ", name,
                     " with alpha ", alpha, " and beta ", beta)));
  }
}

}  // namespace primcache::paddle
