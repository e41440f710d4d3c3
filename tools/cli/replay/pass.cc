#include "cli/replay/pass.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <numeric>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "cli/replay/mirror.h"
#include "cli/resident.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct alignas(64) Lane {
  Lane(const Workload& workload, const Inputs& inputs)
      : outputs(workload, inputs), call_seconds(workload.sequence.size()) {}

  absl::Status Run(const Workload& workload, const PassOptions& options,
                   const std::atomic<bool>& stop) {
    const RunOp run = options.make_runner();
    std::optional<Mirror> mirror;
    if (options.device.asynchronous()) {
      const absl::StatusOr<DeviceStream> stream = options.device.NewStream();
      RETURN_IF_ERROR(stream.status());
      mirror.emplace(*stream);
    }
    for (size_t i = 0; i < workload.sequence.size() && !stop; ++i) {
      const uint32_t op = workload.sequence[i];
      const std::span host = outputs.Prepare(op, options.checksum);
      std::span buffers = host;
      if (mirror) {
        ASSIGN_OR_RETURN(
            buffers, mirror->Upload(workload.ops[op], host, options.checksum));
      }
      const Clock::time_point start = Clock::now();
      RETURN_IF_ERROR(run(op, buffers));
      call_seconds[i] =
          std::chrono::duration<float>(Clock::now() - start).count();
      if (mirror && options.checksum) {
        RETURN_IF_ERROR(mirror->Download(workload.ops[op], host));
      }
      if (options.checksum) checksum += outputs.Checksum(op);
      done.store(i + 1, std::memory_order_relaxed);
    }
    resident_bytes = ResidentBytes();
    return absl::OkStatus();
  }

  Outputs outputs;
  std::vector<float> call_seconds;
  double checksum = 0;
  double resident_bytes = 0;
  std::atomic<size_t> done{0};
};

}  // namespace

absl::StatusOr<PassResult> RunPass(const Workload& workload,
                                   const Inputs& inputs,
                                   const PassOptions& options) {
  std::vector<std::unique_ptr<Lane>> lanes(options.threads);
  for (auto& lane : lanes) lane = std::make_unique<Lane>(workload, inputs);
  ReturnFreeMemory();
  const double resident_before = ResidentBytes();

  std::atomic<bool> stop{false};
  std::vector<std::future<absl::Status>> running;
  const absl::Cleanup stop_all = [&] { stop = true; };
  running.reserve(lanes.size());
  for (auto& lane : lanes) {
    try {
      running.push_back(std::async(std::launch::async, &Lane::Run, lane.get(),
                                   std::cref(workload), std::cref(options),
                                   std::cref(stop)));
    } catch (const std::system_error&) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "only ", running.size(),
          " threads could be started, for want of memory or by a limit"));
    }
  }
  PassResult result;
  result.ops = workload.sequence.size() * lanes.size();
  const Progress progress(options.label);
  for (std::future<absl::Status>& thread : running) {
    while (thread.wait_for(std::chrono::milliseconds(100)) !=
           std::future_status::ready) {
      size_t done = 0;
      for (const auto& lane : lanes) done += lane->done;
      progress.Show(done, result.ops);
    }
    if (absl::Status status = thread.get(); !status.ok()) return status;
  }

  for (const auto& lane : lanes) {
    result.checksum += lane->checksum;
    result.seconds = std::max(result.seconds,
                              std::accumulate(lane->call_seconds.begin(),
                                              lane->call_seconds.end(), 0.0));
    result.resident_growth_bytes = std::max(
        result.resident_growth_bytes, lane->resident_bytes - resident_before);
  }
  if (std::vector<float>& calls = lanes[0]->call_seconds; !calls.empty()) {
    const auto middle = calls.begin() + std::ssize(calls) / 2;
    std::nth_element(calls.begin(), middle, calls.end());
    result.median_call_seconds = *middle;
  }
  return result;
}

}  // namespace primcache::cli
