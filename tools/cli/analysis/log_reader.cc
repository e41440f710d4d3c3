#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "cli/analysis/readers.h"
#include "cli/log/rebuild.h"
#include "cli/terminal.h"
#include "primcache/sizing.h"

namespace primcache::cli {
namespace {

using Event = VerboseLine::Event;

// More than any primitive creates, so that a broken log cannot pile them up.
constexpr size_t kMostNested = 256;

void Describe(const VerboseLine& line, SeenOp& op) {
  op.kind = line.kind;
  op.implementation = line.implementation;
  op.propagation = line.propagation;
  op.problem = line.problem;
  if (absl::StatusOr<RebuiltOp> rebuilt = Rebuild(line); rebuilt.ok())
    op.typed = std::move(rebuilt->signature);
  op.bytes =
      EstimateBytes(FromName<OpKind>(line.kind).value_or(OpKind::kCustom),
                    line.implementation,
                    op.typed ? static_cast<int>(op.typed->post_ops.size()) : 0);
}

}  // namespace

LogReader::LogReader(Activity& activity, Keep keep)
    : activity_(activity),
      keep_(keep),
      table_(activity),
      scanner_([this](const VerboseLine& line) { Add(line); }) {}

double LatestTimes::Subtract(double seconds) {
  const size_t oldest = count_ - std::min(count_, times_.size());
  for (size_t i = std::exchange(count_, 0);
       i > oldest && times_[(i - 1) % times_.size()] <= seconds; --i)
    seconds -= times_[(i - 1) % times_.size()];
  return seconds;
}

void LogReader::AddOther(const VerboseLine& line) {
  const double seconds = line.milliseconds / 1000;
  auto& [graph, microkernels] = activity_.other;
  if (line.event == Event::kMicrokernel) {
    ++microkernels.executions;
    microkernels.execute_seconds += seconds;
  } else if (line.event == Event::kGraphExecute) {
    ++graph.executions;
    graph.execute_seconds += executions_.Subtract(seconds);
  } else if (line.event == Event::kGraphHit) {
    ++graph.hits;
  } else {
    ++graph.misses;
    graph.compile_seconds += creations_.Subtract(seconds);
  }
}

void LogReader::Add(const VerboseLine& line) {
  untimed_ += line.timed ? 0 : 1;
  if (!line.is_primitive()) return AddOther(line);
  const uint32_t index =
      table_.IndexOf(line.signature, [&](SeenOp& op) { Describe(line, op); });
  SeenOp& op = activity_.ops[index];
  const double seconds = line.milliseconds / 1000;
  if (line.event == Event::kExecute) {
    ++op.totals.executions;
    op.totals.execute_seconds += seconds;
    executions_.Add(seconds);
    if (keep_ == Keep::kLookUps && !has_creates_)
      activity_.look_ups.push_back({index, op.totals.executions == 1});
    return;
  }
  // Their time is within their parent's.
  if (line.event == Event::kNestedHit || line.event == Event::kNestedMiss) {
    if (nested_.size() < kMostNested) nested_.push_back(index);
    return;
  }
  if (!std::exchange(has_creates_, true)) activity_.look_ups.clear();
  const bool miss = line.event == Event::kCreateMiss;
  if (miss) {
    ++(op.totals.hits + op.totals.misses == 0
           ? op.totals.first_time_misses
           : op.totals.misses_after_eviction);
    op.totals.compile_seconds += seconds;
    creations_.Add(seconds);
    if (!nested_.empty()) op.nested = std::exchange(nested_, {});
  }
  ++(miss ? op.totals.misses : op.totals.hits);
  if (keep_ == Keep::kLookUps) activity_.look_ups.push_back({index, miss});
}

void LogReader::Finish() {
  activity_.knows_hits = has_creates_;
  activity_.damage = scanner_.damage();
  activity_.header = scanner_.header();
  activity_.knows_times = untimed_ < activity_.damage.read_lines;
  if (untimed_ > 0 && activity_.knows_times)
    activity_.remarks.push_back(
        FormatCount(untimed_) +
        " lines have no time, so the times are too low.");
}

}  // namespace primcache::cli
