#include "warm/kept_manifest.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "process/atomic_file.h"
#include "runtime/runtime.h"
#include "signature/errors.h"

namespace primcache::warm {
namespace {

constexpr size_t kMostOps = 16384;

absl::StatusOr<Manifest> Load(const std::string& path) {
  // Opening a pipe would wait for a writer.
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored))
    return Invalid("manifest ", path, " is not a regular file");
  return Manifest::Load(path);
}

uint64_t CountOf(const auto& counts, const std::string& text) {
  const auto found = counts.find(text);
  return found != counts.end() ? found->second : 0;
}

}  // namespace

KeptManifest::KeptManifest(runtime::Runtime& runtime, std::string path)
    : runtime_(runtime), path_(std::move(path)) {
  if (path_.empty()) return;
  const absl::StatusOr<Manifest> loaded = Load(path_);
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
    loaded_[ToString(signature)] = uses;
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
  // A run that has used none of the file's ops is of another model, and says
  // nothing about them.
  const bool cools = std::ranges::any_of(seen_, [&](const auto& op) {
    return op.second.uses > 0 && loaded_.contains(op.first);
  });
  Counts saved;
  absl::Status status = process::WriteAtomically(path_, [&](std::FILE* file) {
    absl::StatusOr<Manifest> found = Load(path_);
    if (absl::IsNotFound(found.status())) found = Manifest();
    RETURN_IF_ERROR(found.status());
    const std::string text = MergedWith(*found, cools, saved).Text();
    // What is saved must load.
    RETURN_IF_ERROR(
        About("cannot save " + path_, Manifest::Parse(text).status()));
    std::fwrite(text.data(), 1, text.size(), file);
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  saved_compiles_ = compiles;
  saved_uses_ = std::move(saved);
  if (cools) loaded_.clear();
  return status;
}

Manifest KeptManifest::MergedWith(const Manifest& found, bool cools,
                                  Counts& saved) const {
  Manifest all;
  Counts listed;
  for (const auto& [signature, uses] : found.entries()) {
    const std::string text = ToString(signature);
    const auto seen = seen_.find(text);
    const bool used = seen != seen_.end() && seen->second.uses > 0;
    // What was loaded is halved, so that an op is forgotten once no run uses
    // it. Not if another process has changed the count since.
    const uint64_t loaded = CountOf(loaded_, text);
    const bool halves = cools && uses == loaded + CountOf(saved_uses_, text);
    const uint64_t left = uses - (!halves ? 0
                                  : used  ? loaded / 2
                                          : loaded - loaded / 2);
    if (left > 0) all.Add(signature, listed[text] = left);
  }
  for (const auto& [text, entry] : seen_) {
    if (entry.uses == 0) continue;
    saved[text] = entry.uses;
    const uint64_t before =
        listed.contains(text) ? CountOf(saved_uses_, text) : 0;
    all.Add(entry.signature, entry.uses - std::min(entry.uses, before));
  }
  const std::vector<Manifest::Entry> entries = all.entries();
  Manifest hottest;
  for (const auto& [signature, uses] :
       std::span(entries).first(std::min(entries.size(), kMostOps)))
    hottest.Add(signature, uses);
  return hottest;
}

}  // namespace primcache::warm
