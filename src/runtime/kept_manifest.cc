#include "runtime/kept_manifest.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/runtime.h"

namespace primcache::runtime {

KeptManifest::KeptManifest(Runtime& runtime, std::string path)
    : runtime_(runtime), path_(std::move(path)) {
  if (path_.empty()) return;
  const absl::StatusOr<Manifest> loaded = Manifest::Load(path_);
  if (absl::IsNotFound(loaded.status())) return;
  if (!loaded.ok()) {
    runtime.ReportFileError(
        {loaded.status().code(),
         std::string(loaded.status().message()) +
             "; starting cold, and leaving the file as it is"});
    path_.clear();
    return;
  }
  for (const auto& [signature, uses] : loaded->entries())
    earlier_.Add(signature, uses - uses / 2);
  warm_start_ = std::make_unique<WarmStart>(runtime, *loaded, WarmOptions());
}

void KeptManifest::AwaitWarmUp() {
  if (warm_start_ != nullptr) warm_start_->Wait().IgnoreError();
}

absl::Status KeptManifest::Save(bool last) {
  // A process that is killed saves nothing at its end.
  constexpr auto kFresh = std::chrono::seconds(10);
  constexpr size_t kMostOps = 16384;
  const auto now = std::chrono::steady_clock::now();
  if (path_.empty() || (!last && now - saved_ < kFresh))
    return absl::OkStatus();
  const Stats stats = runtime_.Report();
  const uint64_t compiles = stats.total.compiles + stats.ahead.compiles;
  if (stats.total.misses == 0 || (!last && compiles == saved_compiles_))
    return absl::OkStatus();
  saved_ = now;

  Manifest all = ManifestOf(runtime_);
  all.Merge(earlier_);
  const std::vector<Manifest::Entry> entries = all.entries();
  Manifest hottest;
  for (const auto& [signature, uses] :
       std::span(entries).first(std::min(entries.size(), kMostOps)))
    hottest.Add(signature, uses);
  absl::Status status = hottest.Save(path_);
  if (status.ok()) saved_compiles_ = compiles;
  return status;
}

}  // namespace primcache::runtime
