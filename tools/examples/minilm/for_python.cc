// The encoder as two C functions, so that side_by_side times it as it times the
// others. For one thread; an error is printed.

#include <iostream>
#include <memory>

#include "examples/minilm/encoder.h"
#include "primcache/warm_up.h"

namespace {

struct Engine {
  minilm::Model model;
  primcache::Context context{{.budget_bytes = size_t{32} << 20,
                              .take_over_onednn_cache = true,
                              .shapes = primcache::Shapes::kAdaptive}};
  minilm::Encoder encoder{context, model};
  std::vector<float> rows = {};
};

bool Succeeded(const absl::Status& status) {
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok();
}

}  // namespace

// `manifest` may be null.
extern "C" [[gnu::visibility("default")]] void* MinilmOpen(
    const char* folder, const char* manifest) {
  absl::StatusOr<minilm::Model> model = minilm::Model::Load(folder);
  if (!Succeeded(model.status())) return nullptr;
  auto engine = std::make_unique<Engine>();
  engine->model = *std::move(model);
  if (manifest == nullptr) return engine.release();
  const auto ops = primcache::Manifest::Load(manifest);
  const bool warm =
      Succeeded(ops.status()) &&
      Succeeded(primcache::WarmUp(engine->context, *ops,
                                  {.weights = engine->model.AllWeights()})
                    .Wait()
                    .status());
  return warm ? engine.release() : nullptr;
}

extern "C" [[gnu::visibility("default")]] bool MinilmEncode(
    void* opened, const int64_t* tokens, size_t count, float* embedding,
    size_t width) {
  Engine& engine = *static_cast<Engine*>(opened);
  const auto rows = engine.model.LookUp({tokens, count}, engine.rows);
  return Succeeded(rows.status()) &&
         Succeeded(engine.encoder.Encode(*rows, {embedding, width}));
}
