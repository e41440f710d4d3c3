#include "runtime/scribe.h"

#include <unistd.h>

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "process/atomic_file.h"
#include "runtime/snapshot.h"

namespace primcache::runtime {
namespace {

struct Claims {
  static Claims& Get() {
    static auto* const claims = new Claims();
    return *claims;
  }

  process::Mutex mutex;
  std::set<std::string> paths;
};

}  // namespace

absl::Status SaveText(const std::string& path, std::string_view text) {
  return process::WriteAtomically(path, [&](std::FILE* file) {
    std::fwrite(text.data(), 1, text.size(), file);
  });
}

Scribe::File::File(const std::string& pattern) {
  if (pattern.empty()) return;
  // Absolute, since the process may change its directory.
  const std::filesystem::path first = std::filesystem::absolute(
      absl::StrReplaceAll(pattern, {{"%p", absl::StrCat(getpid())}}));
  path = first;
  const std::lock_guard lock(Claims::Get().mutex);
  for (int number = 2; !Claims::Get().paths.insert(path).second; ++number) {
    path = std::filesystem::path(first).replace_extension(
        absl::StrCat(".", number, first.extension().string()));
  }
}

Scribe::File::~File() {
  const std::lock_guard lock(Claims::Get().mutex);
  Claims::Get().paths.erase(path);
}

std::unique_ptr<Scribe> Scribe::Start(Runtime& runtime) {
  const Settings& settings = runtime.settings();
  if (settings.stats_file.empty() && settings.metrics_file.empty() &&
      settings.manifest.empty())
    return nullptr;
  return std::make_unique<Scribe>(runtime);
}

Scribe::Scribe(Runtime& runtime)
    : runtime_(runtime),
      snapshot_(runtime.settings().stats_file),
      metrics_(runtime.settings().metrics_file),
      manifest_(runtime.settings().manifest),
      kept_(runtime, manifest_.path),
      ticker_(std::chrono::milliseconds(runtime.settings().stats_interval_ms),
              [this](bool last) { Write(last); }) {}

void Scribe::Write(bool last) {
  const auto keep_up = [&](File& file, auto save) {
    if (file.path.empty()) return;
    const absl::Status status = device::Guard(save);
    if (!std::exchange(file.failing, !status.ok()) && !status.ok())
      runtime_.ReportFileError(status);
  };
  keep_up(snapshot_, [&] {
    return SaveText(snapshot_.path, SnapshotJson(runtime_, last));
  });
  keep_up(metrics_, [&] {
    return SaveText(metrics_.path, PrometheusText(runtime_.Report()));
  });
  keep_up(manifest_, [&] { return kept_.Save(last); });
}

}  // namespace primcache::runtime
