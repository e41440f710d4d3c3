// Misses and bytes against capacity, by playing an activity's look-ups through
// models of the two caches.

#ifndef PRIMCACHE_CLI_ANALYSIS_CURVE_H_
#define PRIMCACHE_CLI_ANALYSIS_CURVE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/analysis/activity.h"

namespace primcache::cli {

inline constexpr size_t kOneDnnDefaultCapacity = 1024;

struct Modelled {
  uint64_t misses = 0;
  size_t peak_bytes = 0;
  double compile_seconds = 0;
};

struct CurvePoint {
  size_t capacity = 0;
  Modelled onednn;
  Modelled primcache;
};

CurvePoint ModelAt(const Activity& activity, size_t capacity);

// The model of oneDNN's cache against a log's own hits and misses.
struct ModelCheck {
  // False unless the file is a log with create lines.
  bool checked = false;
  // The one that fits the log, or else oneDNN's default.
  size_t capacity = kOneDnnDefaultCapacity;
  uint64_t predicted_misses = 0;
  // Create lines that the model got wrong.
  uint64_t wrong = 0;
  bool nested_hidden = false;
  // One or two sentences.
  std::string verdict;

  bool exact() const { return checked && wrong == 0 && !nested_hidden; }
};

// The log may have been made at any of the `likely` capacities.
ModelCheck CheckModel(const Activity& activity, std::span<const size_t> likely);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_CURVE_H_
