#include "report/stats_file_writer.h"

#include <unistd.h>

#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "process/atomic_file.h"
#include "report/snapshot.h"

namespace primcache::report {
namespace {

struct Claims {
  static Claims& Get() {
    static auto* const claims = new Claims();
    return *claims;
  }

  process::Mutex mutex;
  std::set<std::string> paths ABSL_GUARDED_BY(mutex);
};

std::string OwnPattern(const std::string& pattern,
                       const runtime::Runtime& runtime, bool inherited) {
  if (inherited && pattern.find("%p") == std::string::npos) return "";
  return absl::StrReplaceAll(pattern, {{"%c", absl::StrCat(runtime.id())}});
}

}  // namespace

std::string FixedPath(const std::string& pattern) {
  return process::Absolute(
      absl::StrReplaceAll(pattern, {{"%p", absl::StrCat(getpid())}}));
}

ClaimedPath::ClaimedPath(const std::string& pattern) {
  if (pattern.empty()) return;
  const std::filesystem::path first = FixedPath(pattern);
  path = first;
  const process::Lock lock(Claims::Get().mutex);
  for (int number = 2; !Claims::Get().paths.insert(path).second; ++number) {
    path = std::filesystem::path(first).replace_extension(
        absl::StrCat(".", number, first.extension().string()));
  }
}

ClaimedPath::~ClaimedPath() {
  const process::Lock lock(Claims::Get().mutex);
  Claims::Get().paths.erase(path);
}

StatsFileWriter::StatsFileWriter(
    runtime::Runtime& runtime, bool inherited,
    std::function<absl::Status(bool)> save_manifest)
    : runtime_(runtime),
      inherited_(inherited ? std::optional(runtime.Report()) : std::nullopt),
      snapshot_(OwnPattern(runtime.settings().stats_file, runtime, inherited)),
      metrics_(OwnPattern(runtime.settings().metrics_file, runtime, inherited)),
      save_manifest_(std::move(save_manifest)),
      ticker_(std::chrono::milliseconds(runtime.settings().stats_interval_ms),
              [this](bool last) { Write(last); }) {}

void StatsFileWriter::Write(bool last) {
  const auto attempt = [&](bool& failing, auto save) {
    const absl::Status status = device::Guard(save);
    if (!std::exchange(failing, !status.ok()) && !status.ok())
      runtime_.ReportFileError(status);
  };
  if (!snapshot_.path.empty())
    attempt(failing_[0], [&] {
      return internal::SaveText(snapshot_.path,
                                SnapshotJson(runtime_, last, inherited_));
    });
  if (!metrics_.path.empty())
    attempt(failing_[1], [&] {
      return internal::SaveText(metrics_.path,
                                PrometheusText(runtime_.Report()));
    });
  attempt(failing_[2], [&] { return save_manifest_(last); });
}

}  // namespace primcache::report
