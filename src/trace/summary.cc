// A trace as a table by op.

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "primcache/profiler.h"
#include "trace/recording.h"

namespace primcache {

std::vector<OpSummary> Trace::ByOp() const {
  std::map<std::pair<std::string_view, std::string_view>, OpSummary> by_op;
  for (const trace::ThreadEvents& thread : recording_->threads) {
    for (const trace::Event& event : thread.events) {
      if (event.category > trace::Category::kCompile) continue;
      const trace::Label& label = thread.labels[event.label];
      OpSummary& op = by_op[{label.signature, label.implementation}];
      const bool exec = event.category == trace::Category::kExec;
      (exec ? op.time : op.compile_time) +=
          std::chrono::nanoseconds(event.duration);
      op.calls += exec ? 1 : 0;
      op.misses += event.miss ? 1 : 0;
    }
  }
  std::vector<OpSummary> ops;
  for (auto& [names, op] : by_op) {
    op.op = names.first;
    op.implementation = names.second;
    ops.push_back(std::move(op));
  }
  std::ranges::stable_sort(ops, std::greater(), [](const OpSummary& op) {
    return op.time + op.compile_time;
  });
  return ops;
}

std::string Trace::Table(size_t most_rows) const {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  const std::vector<OpSummary> ops = ByOp();
  std::string table = absl::StrFormat("%9s %7s %10s %10s  %s\n", "calls",
                                      "misses", "run ms", "compile ms", "op");
  for (size_t i = 0; i < std::min(ops.size(), most_rows); ++i) {
    const OpSummary& op = ops[i];
    absl::StrAppendFormat(&table, "%9d %7d %10.3f %10.3f  %s [%s]\n", op.calls,
                          op.misses, Milliseconds(op.time).count(),
                          Milliseconds(op.compile_time).count(),
                          absl::CHexEscape(op.op), op.implementation);
  }
  if (ops.size() > most_rows)
    absl::StrAppendFormat(&table, "and %d more ops\n", ops.size() - most_rows);
  int64_t packs = 0;
  int64_t bytes = 0;
  std::chrono::nanoseconds time{0};
  for (const trace::ThreadEvents& thread : recording_->threads) {
    for (const trace::Event& event : thread.events) {
      if (event.category != trace::Category::kPack) continue;
      ++packs;
      bytes += event.bytes;
      time += std::chrono::nanoseconds(event.duration);
    }
  }
  if (packs > 0) {
    absl::StrAppendFormat(
        &table, "%9d %7s %10.3f %10s  packing %d KiB of weights\n", packs, "",
        Milliseconds(time).count(), "", bytes >> 10);
  }
  if (dropped_events() > 0)
    absl::StrAppendFormat(&table, "%d events were dropped\n", dropped_events());
  return table;
}

uint64_t Trace::dropped_events() const { return recording_->dropped; }

const std::vector<std::string>& Trace::warnings() const {
  return recording_->warnings;
}

}  // namespace primcache
