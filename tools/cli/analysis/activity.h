// What a cache did, as a verbose log, a trace or a snapshot tells it.

#ifndef PRIMCACHE_CLI_ANALYSIS_ACTIVITY_H_
#define PRIMCACHE_CLI_ANALYSIS_ACTIVITY_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cli/log/file_sort.h"
#include "cli/log/verbose_log.h"
#include "primcache/session.h"
#include "primcache/signature.h"

namespace primcache::cli {

struct Totals {
  Totals& operator+=(const Totals& more);
  double seconds() const { return compile_seconds + execute_seconds; }

  uint64_t executions = 0;
  uint64_t hits = 0;
  uint64_t misses = 0;
  // Misses that compiled. In primcache the rest found the primitive compiled
  // for another thread or session.
  uint64_t first_time_misses = 0;
  uint64_t misses_after_eviction = 0;
  double compile_seconds = 0;
  double execute_seconds = 0;
};

struct SeenOp {
  bool reference() const;

  // Tells it from all others: a log's fields, or primcache's text.
  std::string signature;
  std::string kind;
  std::string implementation;
  // Empty unless it is from a log.
  std::string propagation;
  // Short, for a table.
  std::string problem;
  // Unset if it cannot be rebuilt.
  std::optional<Signature> typed;
  size_t bytes = 0;
  Totals totals;
  // A reorder that converts another op's weights.
  bool packs_weights = false;
  // It converts weights about as often as they are used.
  bool repacks_weights = false;
  // The primitives that it creates inside itself.
  std::vector<uint32_t> nested;
};

struct LookUp {
  uint32_t op;
  bool miss;
};

// What a log tells of besides primitives. These times leave out the primitives
// that ran or compiled inside, so none is counted twice.
struct OtherWork {
  Totals graph;
  Totals microkernels;
};

struct Activity {
  // Of everything in the file.
  double seconds() const {
    return total.seconds() + other.graph.seconds() +
           other.microkernels.seconds();
  }

  FileSort source = FileSort::kLog;
  // In order of first appearance. A snapshot lists only some.
  std::vector<SeenOp> ops;
  Totals total;
  std::map<std::string, Totals> by_kind;
  std::map<SessionId, Totals> by_session;
  // False for a log with no create lines.
  bool knows_hits = true;
  // False for a log whose times are cut off.
  bool knows_times = true;
  OtherWork other;
  LogHeader header;
  size_t distinct_signatures = 0;
  // Of every signature, or of what a snapshot's cache holds.
  size_t bytes = 0;
  // Inside reorders, and in primcache's own copies.
  double reorder_seconds = 0;
  // For the user, beside the figures.
  std::vector<std::string> remarks;
  LogDamage damage;

  // Each create line; without those, each execution. Empty unless asked for,
  // since it grows with the file.
  std::vector<LookUp> look_ups;
};

enum class Keep { kTotals, kLookUps };

// Logs and traces may be several, but not of both sorts.
absl::StatusOr<Activity> ReadActivity(std::span<const std::string> paths,
                                      Keep keep);

// The same for the lines that `feed` gives to a scanner.
Activity ScanActivity(absl::FunctionRef<void(VerboseScanner&)> feed, Keep keep);

// Its kind, its problem and its conversion.
std::string ShortName(const SeenOp& op);
// Such as " f32:abcd to f32:acdb" for a reorder, and empty for the rest.
std::string Conversion(const SeenOp& op);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_ACTIVITY_H_
