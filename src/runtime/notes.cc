#include "runtime/notes.h"

#include "absl/strings/str_cat.h"
#include "ops/native.h"

namespace primcache::runtime {

std::atomic<uint64_t>* Notes::ReferenceCalls(
    const std::string& implementation) {
  if (!ops::IsReference(implementation)) return nullptr;
  const process::Lock lock(mutex_);
  return &reference_calls_[implementation];
}

void Notes::CountUnshared(OpKind kind, std::string_view why) {
  const process::Lock lock(mutex_);
  ++unshared_[absl::StrCat(Name(kind), ": ", why)];
}

void Notes::AddFloatLayer(std::weak_ptr<const void> version,
                          const TensorDesc& weights, double error) {
  const process::Lock lock(mutex_);
  if (float_layers_.contains(version)) return;
  std::erase_if(float_layers_,
                [](const auto& old) { return old.first.expired(); });
  float_layers_[std::move(version)] = {ToString(weights), error};
}

void Notes::AddTo(Stats& stats) const {
  stats.shapes.promotions = promotions;
  stats.ahead.stand_in_calls = stand_in_calls;
  const process::Lock lock(mutex_);
  stats.shapes.shared_plans = shared_plans;
  stats.shapes.unshared = unshared_;
  for (const auto& [version, layer] : float_layers_) {
    if (!version.expired()) stats.float_layers.push_back(layer);
  }
  for (const auto& [name, calls] : reference_calls_)
    stats.reference_calls[name] = calls;
}

}  // namespace primcache::runtime
