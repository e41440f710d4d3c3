#include "primcache/paddle/context.h"

#include <algorithm>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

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
    {"relu6", dnnl::algorithm::eltwise_clip, 6},
    {"sigmoid", dnnl::algorithm::eltwise_logistic},
    {"sqrt", dnnl::algorithm::eltwise_sqrt},
    {"swish", dnnl::algorithm::eltwise_swish, 1},
    {"tanh", dnnl::algorithm::eltwise_tanh},
    {"hard_swish", dnnl::algorithm::eltwise_hardswish, 1.0F / 6, 0.5F},
};

}  // namespace

Stream& OneDNNContextThreadLocals::get_stream() {
  static Stream stream;
  return stream;
}

OneDNNContext::OneDNNContext(Context& context) : context_(context) {
  Error::ThrowIfNotOk(context.status());
}

OneDNNContextThreadLocals& OneDNNContext::tls() {
  thread_local OneDNNContextThreadLocals locals;
  return locals;
}

std::shared_ptr<void> OneDNNContext::GetBlobOfType(
    std::string_view name, const std::type_info& type) const {
  absl::StatusOr<blobs::Object> object =
      blobs::Get(context_, tls().NameOf(name));
  Error::ThrowIfNotOk(object.status());
  if (object->value != nullptr && type != typeid(void) &&
      type != *object->type) {
    throw Error(absl::InvalidArgumentError(absl::StrCat(
        "blob \"", absl::CHexEscape(name), "\": it was stored as the type ",
        object->type->name(), " but is asked for as ", type.name())));
  }
  return std::move(object->value);
}

void OneDNNContext::ResetBlobMap(const void* executor) {
  for (size_t blocked = blocked_clearings_; blocked > 0;) {
    if (blocked_clearings_.compare_exchange_weak(blocked, blocked - 1)) return;
  }
  blobs::Erase(context_, executor);
}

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
  // Paddle gives its upper bound as alpha.
  if (name == "relu6") chosen.beta = std::exchange(chosen.alpha, 0);
  try {
    post_ops.append_eltwise(chosen.algorithm, chosen.alpha, chosen.beta);
  } catch (const dnnl::error&) {
    throw Error(absl::InvalidArgumentError(
        absl::StrCat("oneDNN refuses the fused activation ", name,
                     " with alpha ", chosen.alpha, " and beta ", chosen.beta)));
  }
}

}  // namespace primcache::paddle
