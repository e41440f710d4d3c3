#include "warm/kept_manifest.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "runtime/runtime.h"

namespace primcache::runtime {
namespace {

constexpr size_t kMostOps = 16384;

}  // namespace

KeptManifest::KeptManifest(Runtime& runtime, std::string path)
    : runtime_(runtime), path_(std::move(path)) {
  if (path_.empty()) return;
  // Opening a pipe would wait for a writer.
  std::error_code ignored;
  const absl::StatusOr<Manifest> loaded =
      std::filesystem::is_fifo(path_, ignored)
          ? absl::InvalidArgumentError("manifest " + path_ +
                                       " is not a regular file")
          : Manifest::Load(path_);
  if (absl::IsNotFound(loaded.status())) return;
  if (!loaded.ok()) {
    runtime.ReportFileError(
        {loaded.status().code(),
         std::string(loaded.status().message()) +
             "; starting cold, and leaving the file as it is"});
    path_.clear();
    return;
  }
  earlier_ = loaded->entries();
  warm_start_ = std::make_unique<WarmStart>(runtime, *loaded, WarmOptions());
}

void KeptManifest::AwaitWarmUp() {
  if (warm_start_ != nullptr) warm_start_->Wait().IgnoreError();
}

void KeptManifest::NoteCompile(const Signature& signature) {
  constexpr size_t kMostBetweenSaves = 4096;
  const process::Lock lock(mutex_);
  if (!path_.empty() && compiled_.size() < kMostBetweenSaves)
    compiled_.push_back(signature);
}

absl::Status KeptManifest::Save(bool last) {
  // A process that is killed saves nothing at its end.
  constexpr auto kFresh = std::chrono::seconds(10);

  const auto now = std::chrono::steady_clock::now();
  if (path_.empty() || (!last && now - saved_ < kFresh))
    return absl::OkStatus();
  const Stats stats = runtime_.Report();
  const uint64_t compiles = stats.total.compiles + stats.ahead.compiles;
  if (stats.total.misses == 0 || (!last && compiles == saved_compiles_))
    return absl::OkStatus();
  saved_ = now;

  std::vector<Manifest::Entry> current = ManifestOf(runtime_).entries();
  {
    const process::Lock lock(mutex_);
    for (Signature& signature : std::exchange(compiled_, {}))
      current.push_back({std::move(signature), 1});
  }
  if (seen_.size() > kMostOps)
    std::erase_if(seen_, [](const auto& op) { return op.second.uses <= 1; });
  for (Manifest::Entry& entry : current) {
    const std::string text = ToString(entry.signature);
    if (seen_.size() >= 2 * kMostOps && !seen_.contains(text)) continue;
    if (Manifest::Entry& seen = seen_[text]; entry.uses >= seen.uses)
      seen = std::move(entry);
  }
  Manifest all;
  for (const auto& [signature, uses] : earlier_) {
    // Halved, so that an op cools, and is forgotten once no run uses it.
    const auto seen = seen_.find(ToString(signature));
    const bool used = seen != seen_.end() && seen->second.uses > 0;
    if (used || uses > 1) all.Add(signature, used ? uses - uses / 2 : uses / 2);
  }
  for (const auto& [text, entry] : seen_) {
    if (entry.uses > 0) all.Add(entry.signature, entry.uses);
  }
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
