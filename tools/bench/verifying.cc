// What it costs that kernels prove themselves.

#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "bench/harness.h"
#include "cli/replay/data.h"
#include "cli/replay/workload.h"
#include "primcache/execute.h"

namespace primcache::bench {
namespace {

cli::Workload LoadWorkload() {
  Context context;
  const std::string log = PRIMCACHE_DATA_DIR "/logs/resnet18.log.gz";
  return Must(cli::LoadLogs(context, {&log, 1}));
}

// The two sides take turns op by op, each with a cold context of its own, so
// that the machine's changes of speed reach both.
Figures MeasureVerifying() {
  const cli::Workload workload = LoadWorkload();
  const cli::Inputs inputs(workload);
  cli::Outputs outputs(workload, inputs);
  const auto options = [](bool verify) {
    return Options{.capacity = kUnlimited,
                   .budget_bytes = kUnlimited,
                   .take_over_onednn_cache = true,
                   .verify_kernels = verify,
                   .shapes = Shapes::kExact};
  };
  Context contexts[] = {Context(options(false)), Context(options(true))};
  std::chrono::duration<double> times[2] = {};
  std::mt19937 random(1);
  for (uint32_t op : workload.sequence) {
    // The second finds the tensors in the CPU's caches, so chance decides.
    const size_t first = random();
    for (size_t turn = 0; turn < 2; ++turn) {
      const size_t side = (turn + first) % 2;
      const auto buffers = outputs.Prepare(op, false);
      const auto start = std::chrono::steady_clock::now();
      Must(Execute(contexts[side], workload.ops[op], buffers));
      times[side] += std::chrono::steady_clock::now() - start;
    }
  }
  const VerifyStats stats = contexts[1].GetStats().verification;
  return {{"verified_over_unverified", times[1] / times[0]},
          {"verified_forms", static_cast<double>(stats.forms)},
          {"verifying_ms",
           std::chrono::duration<double, std::milli>(stats.time).count()}};
}

const Registration kVerifying({{"verified_over_unverified"}, MeasureVerifying});

}  // namespace

}  // namespace primcache::bench
