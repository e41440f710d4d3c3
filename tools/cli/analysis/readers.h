// The parts of ReadActivity(): a reader for each sort of file.

#ifndef PRIMCACHE_CLI_ANALYSIS_READERS_H_
#define PRIMCACHE_CLI_ANALYSIS_READERS_H_

#include <array>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "cli/analysis/activity.h"
#include "cli/json.h"
#include "cli/log/text_file.h"

namespace primcache::cli {

// Numbers the distinct ops of an activity.
class OpTable {
 public:
  explicit OpTable(Activity& activity) : ops_(activity.ops) {}

  // `describe` fills in the op the first time that `signature` is seen.
  template <typename Describe>
  uint32_t IndexOf(std::string_view signature, Describe describe) {
    if (const auto found = indexes_.find(signature); found != indexes_.end())
      return found->second;
    const auto index = static_cast<uint32_t>(ops_.size());
    indexes_.emplace(signature, index);
    ops_.emplace_back().signature = signature;
    describe(ops_.back());
    return index;
  }

 private:
  std::vector<SeenOp>& ops_;
  absl::flat_hash_map<std::string, uint32_t> indexes_;
};

// The times of the latest primitive lines of one sort.
class LatestTimes {
 public:
  void Add(double seconds) { times_[count_++ % times_.size()] = seconds; }
  // A partition's line comes after those of its primitives, and does not name
  // them. So they are taken to be the latest that fit in its time. Returns the
  // rest of that time, and forgets them all.
  double Subtract(double seconds);

 private:
  std::array<double, 1024> times_ = {};
  size_t count_ = 0;
};

class LogReader {
 public:
  LogReader(Activity& activity, Keep keep);
  absl::Status Read(TextFile& file) { return scanner_.Read(file); }
  VerboseScanner& scanner() { return scanner_; }
  void Finish();

 private:
  void Add(const VerboseLine& line);
  void AddOther(const VerboseLine& line);

  Activity& activity_;
  const Keep keep_;
  OpTable table_;
  VerboseScanner scanner_;
  bool has_creates_ = false;
  size_t untimed_ = 0;
  LatestTimes executions_;
  LatestTimes creations_;
  // Printed before the create line of their parent.
  std::vector<uint32_t> nested_;
};

class TraceReader {
 public:
  TraceReader(Activity& activity, Keep keep)
      : activity_(activity), keep_(keep), table_(activity) {}
  absl::Status Read(TextFile& file);

 private:
  void Add(const Json& event);

  Activity& activity_;
  const Keep keep_;
  OpTable table_;
  // A trace lists one thread after another.
  std::vector<std::pair<double, LookUp>> timed_;
};

// Fills in what follows from the kind, the implementation and a signature in
// primcache's text.
void DescribeTyped(SeenOp& op);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_ANALYSIS_READERS_H_
