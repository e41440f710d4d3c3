#include "cli/top/follower.h"

#include <utility>

#include "absl/strings/str_format.h"

namespace primcache::cli {

const absl::Status& Follower::Poll() {
  constexpr size_t kMostRates = 400;
  TextFile file(path_);
  absl::StatusOr<SnapshotFile> next = SnapshotFile::Read(file);
  status_ = next.status();
  if (!next.ok() || (snapshot_ && next->time == snapshot_->time))
    return status_;
  const Totals& now = next->activity.total;
  if (snapshot_ && next->process == snapshot_->process &&
      next->time > snapshot_->time &&
      now.executions >= snapshot_->activity.total.executions) {
    const Totals& was = snapshot_->activity.total;
    const auto rate = [&](auto later, auto earlier) {
      return (static_cast<double>(later) - static_cast<double>(earlier)) /
             (next->time - snapshot_->time);
    };
    rates_.push_back({rate(now.executions, was.executions),
                      rate(now.misses, was.misses),
                      rate(next->evictions, snapshot_->evictions),
                      rate(now.compile_seconds, was.compile_seconds)});
    if (rates_.size() > kMostRates) rates_.pop_front();
  } else {
    rates_.clear();
  }
  snapshot_ = *std::move(next);
  return status_;
}

std::string Follower::State(double now) const {
  if (!status_.ok() || !snapshot_)
    return absl::StrFormat("waiting: %s", status_.message());
  if (snapshot_->last) return "ended";
  // Its process ID proves nothing: the file may come from another machine.
  const double age = now - snapshot_->time;
  return age > 3 * snapshot_->interval_seconds + 1
             ? absl::StrFormat("no update for %.0f s", age)
             : "running";
}

}  // namespace primcache::cli
