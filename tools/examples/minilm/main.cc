// Embeds sentences on two threads, within a budget, after a warm start.
//
//   primcache-minilm MODEL_FOLDER [MANIFEST] < requests > embeddings
//
// Each request is a line of token IDs, and each embedding a line of numbers.

#include <future>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/status_macros.h"
#include "examples/minilm/encoder.h"
#include "primcache/prefetch.h"
#include "primcache/warm_up.h"

namespace minilm {
namespace {

using primcache::ConstTensor;
using primcache::cli::Assign;

struct Request {
  std::vector<int64_t> tokens;
  std::vector<float> embedding;
};

absl::StatusOr<std::vector<Request>> ReadRequests() {
  std::vector<Request> requests;
  for (std::string line; std::getline(std::cin, line);) {
    Request& request = requests.emplace_back();
    for (std::string_view word :
         absl::StrSplit(line, absl::ByAnyChar(" \t\r,"), absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(word, &request.tokens.emplace_back()))
        return absl::InvalidArgumentError(absl::StrFormat(
            "line %d is not a list of token IDs", requests.size()));
    }
  }
  return requests;
}

// Takes every second request. The loader looks the next one's tokens up while
// this one computes.
absl::Status Serve(primcache::Context& context, const Model& model,
                   std::vector<Request>& requests, size_t first) {
  std::vector<float> rows;
  primcache::PrefetchLoader loader(
      context,
      [&, next = first]() mutable
          -> absl::StatusOr<std::optional<std::vector<ConstTensor>>> {
        if (next >= requests.size()) return std::nullopt;
        std::vector<ConstTensor> batch(1);
        TRY(Assign(batch[0],
                   model.LookUp(requests[std::exchange(next, next + 2)].tokens,
                                rows)));
        return batch;
      });
  Encoder encoder(context, model);
  for (size_t at = first;; at += 2) {
    std::optional<primcache::PrefetchLoader::Batch> batch;
    TRY(Assign(batch, loader.Next()));
    if (!batch) return absl::OkStatus();
    requests[at].embedding.resize(model.width);
    TRY(encoder.Encode(batch->front(), requests[at].embedding));
  }
}

absl::Status Run(const std::string& folder, const std::string& manifest_path) {
  Model model;
  TRY(Assign(model, Model::Load(folder)));
  primcache::Context context({.budget_bytes = size_t{32} << 20,
                              .take_over_onednn_cache = true,
                              .shapes = primcache::Shapes::kAdaptive});
  const auto manifest = primcache::Manifest::Load(manifest_path);
  if (!absl::IsNotFound(manifest.status())) {
    TRY(manifest.status());
    TRY(primcache::WarmUp(context, *manifest, {.weights = model.AllWeights()})
            .Wait()
            .status());
  }

  std::vector<Request> requests;
  TRY(Assign(requests, ReadRequests()));
  auto second = std::async(std::launch::async,
                           [&] { return Serve(context, model, requests, 1); });
  TRY(Serve(context, model, requests, 0));
  TRY(second.get());
  for (const Request& request : requests)
    std::cout << absl::StrJoin(request.embedding, " ") << '\n';

  const primcache::Stats stats = context.GetStats();
  std::cerr << absl::StrFormat(
      "%d compiled ahead, %d while serving; %d shapes promoted; %d MiB "
      "cached\n",
      stats.ahead.compiles, stats.total.compiles, stats.shapes.promotions,
      stats.bytes.total() >> 20);
  return manifest_path.empty()
             ? absl::OkStatus()
             : primcache::Manifest::Of(context).Save(manifest_path);
}

}  // namespace
}  // namespace minilm

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    std::cerr
        << "usage: primcache-minilm MODEL_FOLDER [MANIFEST] < token IDs\n";
    return 2;
  }
  const absl::Status status = minilm::Run(argv[1], argc == 3 ? argv[2] : "");
  if (!status.ok())
    std::cerr << "primcache-minilm: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
