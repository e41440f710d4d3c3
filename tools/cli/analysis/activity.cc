#include "cli/analysis/activity.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/analysis/readers.h"
#include "cli/analysis/snapshot_file.h"
#include "primcache/sizing.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

bool IsWeights(Arg arg) {
  return arg == Arg::kWeights || arg == Arg::kWeightsState ||
         arg == Arg::kWeightsProjection;
}

// A framework has no way to pack a recurrent op's weights once, and a batched
// matmul's second operand is seldom constant.
bool CanBePackedOnce(OpKind kind, const Dims& weights) {
  if (kind != OpKind::kMatmul) return kind != OpKind::kRnn;
  return weights.size() <= 2 ||
         std::all_of(weights.begin(), weights.end() - 2,
                     [](int64_t dim) { return dim == 1; });
}

// A reorder packs weights if it makes just what another op takes as those. A
// model packs once for each layer of that shape, so a few times is no fault.
void FindRepacking(std::vector<SeenOp>& ops) {
  constexpr uint64_t kFew = 20;
  absl::flat_hash_map<std::string, uint64_t> uses;
  for (const SeenOp& op : ops) {
    if (!op.typed) continue;
    for (const Operand& operand : op.typed->operands) {
      if (!IsWeights(operand.arg)) continue;
      uses[absl::StrJoin(operand.desc.dims, "x")] +=
          CanBePackedOnce(op.typed->kind, operand.desc.dims)
              ? op.totals.executions
              : 0;
    }
  }
  absl::flat_hash_map<std::string, uint64_t> packs;
  std::vector<std::pair<SeenOp*, std::string>> packers;
  for (SeenOp& op : ops) {
    if (!op.typed || op.typed->kind != OpKind::kReorder ||
        op.typed->Find(Arg::kDst) == nullptr)
      continue;
    std::string dims = absl::StrJoin(op.typed->Find(Arg::kDst)->dims, "x");
    if (!uses.contains(dims)) continue;
    packs[dims] += op.totals.executions;
    packers.emplace_back(&op, std::move(dims));
  }
  for (const auto& [op, dims] : packers) {
    op->packs_weights = true;
    op->repacks_weights =
        uses[dims] > 0 && packs[dims] >= kFew && 2 * packs[dims] >= uses[dims];
  }
}

void AddUp(Activity& activity) {
  const bool counts_creates =
      activity.source == FileSort::kLog && activity.knows_hits;
  for (const SeenOp& op : activity.ops) {
    const uint64_t creates = op.totals.hits + op.totals.misses;
    // Seen only inside another, whose estimate covers it.
    if (creates + op.totals.executions + op.totals.first_time_misses == 0)
      continue;
    activity.total += op.totals;
    activity.by_kind[op.kind] += op.totals;
    if (op.kind == "reorder")
      activity.reorder_seconds += op.totals.execute_seconds;
    if (counts_creates && creates == 0) continue;
    ++activity.distinct_signatures;
    activity.bytes += op.bytes;
  }
  FindRepacking(activity.ops);
  const Totals& total = activity.total;
  if (counts_creates && total.executions > 2 * (total.hits + total.misses)) {
    activity.remarks.emplace_back(
        "Most executions have no create line, so the program keeps primitives "
        "itself, and "
        "the hit rate is only that of oneDNN's cache behind it. If it uses "
        "primcache, read "
        "a trace or a snapshot instead.");
  }
}

}  // namespace

Totals& Totals::operator+=(const Totals& more) {
  executions += more.executions;
  hits += more.hits;
  misses += more.misses;
  first_time_misses += more.first_time_misses;
  misses_after_eviction += more.misses_after_eviction;
  compile_seconds += more.compile_seconds;
  execute_seconds += more.execute_seconds;
  return *this;
}

bool SeenOp::reference() const {
  return absl::StrContains(implementation, "ref");
}

void DescribeTyped(SeenOp& op) {
  op.problem = op.signature;
  if (absl::StatusOr<Signature> parsed = ParseSignature(op.signature);
      parsed.ok() && op.kind != "custom") {
    op.typed = *std::move(parsed);
    std::vector<std::string> shapes;
    for (const Operand& operand : op.typed->operands) {
      if (operand.arg == Arg::kSrc || operand.arg == Arg::kWeights)
        shapes.push_back(absl::StrJoin(operand.desc.dims, "x"));
    }
    op.problem = absl::StrJoin(shapes, ":");
  }
  op.bytes = EstimateBytes(
      op.typed ? op.typed->kind : OpKind::kCustom, op.implementation,
      op.typed ? static_cast<int>(op.typed->post_ops.size()) : 0);
}

std::string ShortName(const SeenOp& op) {
  return absl::StrCat(op.kind, " ", op.problem, Conversion(op));
}

std::string Conversion(const SeenOp& op) {
  std::string name;
  if (!op.typed || op.typed->kind != OpKind::kReorder) return name;
  const char* joint = " ";
  for (const Operand& operand : op.typed->operands) {
    if (operand.arg != Arg::kSrc && operand.arg != Arg::kDst) continue;
    const std::string tag = operand.desc.layout.tag();
    absl::StrAppend(&name, std::exchange(joint, " to "),
                    Name(operand.desc.type), tag.empty() ? "" : ":", tag);
  }
  return name;
}

Activity ScanActivity(absl::FunctionRef<void(VerboseScanner&)> feed,
                      Keep keep) {
  Activity activity;
  LogReader log(activity, keep);
  feed(log.scanner());
  log.Finish();
  AddUp(activity);
  return activity;
}

absl::StatusOr<Activity> ReadActivity(std::span<const std::string> paths,
                                      Keep keep) {
  Activity activity;
  LogReader logs(activity, keep);
  TraceReader traces(activity, keep);
  for (const std::string& path : paths) {
    TextFile file(path);
    const FileSort source = SortOf(file);
    if (source == FileSort::kManifest) return ExpectSort(file, FileSort::kLog);
    if (file.Peek().empty()) {
      RETURN_IF_ERROR(file.status());
    }
    if ((source == FileSort::kSnapshot && paths.size() > 1) ||
        (&path != paths.data() && source != activity.source)) {
      return absl::InvalidArgumentError(
          absl::StrCat(DisplayName(path),
                       " cannot be read with the other files; give logs, or "
                       "traces, or one snapshot"));
    }
    if (source == FileSort::kSnapshot) {
      SnapshotFile snapshot;
      ASSIGN_OR_RETURN(snapshot, SnapshotFile::Read(file));
      return std::move(snapshot.activity);
    }
    activity.source = source;
    RETURN_IF_ERROR(source == FileSort::kLog ? logs.Read(file)
                                             : traces.Read(file));
  }
  if (activity.source == FileSort::kLog) logs.Finish();
  AddUp(activity);
  return activity;
}

}  // namespace primcache::cli
