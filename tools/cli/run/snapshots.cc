#include "cli/run/snapshots.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "cli/analysis/snapshot_file.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

constexpr const char* kStatsVariable = "PRIMCACHE_STATS_FILE";

// A session that was dropped and begun again may have less than before.
Totals Since(Totals now, const Totals& before) {
  if (now.hits < before.hits || now.misses < before.misses) return now;
  for (auto count :
       {&Totals::executions, &Totals::hits, &Totals::misses,
        &Totals::first_time_misses, &Totals::misses_after_eviction})
    now.*count -= std::min(now.*count, before.*count);
  now.compile_seconds -= before.compile_seconds;
  return now;
}

void AddSnapshot(const SnapshotFile& snapshot, Activity& sum) {
  const Activity& more = snapshot.activity;
  Activity before = snapshot.inherited.value_or(Activity());
  sum.total += Since(more.total, before.total);
  for (const auto& [kind, totals] : more.by_kind)
    sum.by_kind[kind] += Since(totals, before.by_kind[kind]);
  for (const auto& [id, totals] : more.by_session)
    sum.by_session[id] += Since(totals, before.by_session[id]);
  sum.distinct_signatures =
      std::max(sum.distinct_signatures, more.distinct_signatures);
  sum.bytes += more.bytes;
  // A child's own share of these is not known.
  if (!snapshot.inherited) {
    sum.reorder_seconds += more.reorder_seconds;
    for (const SeenOp& op : more.ops) {
      const auto same =
          std::ranges::find(sum.ops, op.signature, &SeenOp::signature);
      if (same == sum.ops.end())
        sum.ops.push_back(op);
      else
        same->totals += op.totals;
    }
  }
  for (const std::string& remark : more.remarks) {
    if (std::ranges::count(sum.remarks, remark) == 0)
      sum.remarks.push_back(remark);
  }
}

}  // namespace

Snapshots::~Snapshots() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

absl::Status Snapshots::Ask() {
  if (const char* named = std::getenv(kStatsVariable);
      named != nullptr && *named != '\0')
    return absl::FailedPreconditionError(
        absl::StrCat(kStatsVariable, " names a file for them"));
  std::error_code error;
  std::string folder =
      std::filesystem::temp_directory_path(error) / "primcache-run-XXXXXX";
  if (error || mkdtemp(folder.data()) == nullptr)
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               "cannot make a temporary folder");
  folder_ = std::filesystem::absolute(folder);
  // Workers often end with no last word.
  setenv("PRIMCACHE_STATS_INTERVAL_MS", "200", 0);
  setenv(kStatsVariable, (folder_ + "/%p.%c.json").c_str(), 1);
  return absl::OkStatus();
}

std::optional<Activity> Snapshots::Collect() const {
  if (folder_.empty()) return std::nullopt;
  Activity sum;
  sum.source = FileSort::kSnapshot;
  bool unfinished = false;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
    if (file.path().extension() != ".json") continue;
    TextFile text(file.path());
    const absl::StatusOr<SnapshotFile> one = SnapshotFile::Read(text);
    one.ok() ? AddSnapshot(*one, sum) : Say(one.status().message());
    unfinished |= one.ok() && !one->last;
  }
  if (unfinished)
    sum.remarks.emplace_back(
        "A process was killed, left by _exit() or is still running, so its "
        "latest calls are missing.");
  if (sum.total.executions == 0 && !unfinished) return std::nullopt;
  return sum;
}

}  // namespace primcache::cli
