// One timed pass of a workload, on one or more threads.

#ifndef PRIMCACHE_CLI_REPLAY_PASS_H_
#define PRIMCACHE_CLI_REPLAY_PASS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cli/replay/data.h"

namespace primcache::cli {

using RunOp = std::function<absl::Status(uint32_t op, std::span<const Buffer>)>;

struct PassOptions {
  std::string label;
  Device device;
  int threads = 1;
  bool checksum = false;
  // Called once on each thread.
  std::function<RunOp()> make_runner;
};

struct PassResult {
  uint64_t ops = 0;
  double checksum = 0;
  // Inside the calls, on the slowest thread.
  double seconds = 0;
  double median_call_seconds = 0;
  // From before the first op to after the last.
  double resident_growth_bytes = 0;
};

// Each thread runs the whole workload. Stops at the first error.
absl::StatusOr<PassResult> RunPass(const Workload& workload,
                                   const Inputs& inputs,
                                   const PassOptions& options);

// Runs ops the usual way: create a primitive, which oneDNN's own cache may
// have, wrap the buffers, and execute.
RunOp MakeBaselineRunner(const Workload& workload, const Device& device);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_PASS_H_
