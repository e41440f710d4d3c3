#include "cli/replay/replay.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/manifest.h"
#include "cli/output_file.h"
#include "cli/replay/outcome.h"
#include "cli/terminal.h"
#include "primcache/profiler.h"
#include "primcache/status_macros.h"
#include "primcache/warm_up.h"

namespace primcache::cli {
namespace {

absl::StatusOr<Options> CacheOptions(const ReplayOptions& options) {
  Options cache = {.capacity = options.capacity,
                   .budget_bytes = options.budget_bytes.value_or(kUnlimited),
                   .take_over_onednn_cache = true};
  // A budget keeps the default capacity, which guards the count of mappings.
  if (!options.capacity && !options.budget_bytes) cache.capacity = kUnlimited;
  cache.shapes = options.kernels.value_or(Shapes::kExact);
  if (options.compare) cache.compare = {.enabled = true};
  if (!options.device.empty()) {
    ASSIGN_OR_RETURN(cache.device, Device::Select(options.device));
  }
  return cache;
}

void MentionWhatIsIgnored(const ReplayOptions& options) {
  if (std::getenv("PRIMCACHE_BUDGET") != nullptr && !options.budget_bytes)
    Say("a replay does not read PRIMCACHE_BUDGET; give --budget");
  if (std::getenv("PRIMCACHE_CAPACITY") != nullptr && !options.capacity &&
      !options.budget_bytes)
    Say("a replay does not read PRIMCACHE_CAPACITY; give --capacity");
  if (options.shape_capacity != 1 && options.session != kClearingSession)
    Say("--shape-capacity does nothing without --session clearing");
}

absl::StatusOr<Workload> Load(Context& context, const ReplayOptions& options) {
  if (options.shapes)
    return LoadProblemLists(context, options.files, *options.shapes,
                            options.batch);
  return LoadLogs(context, options.files,
                  options.nearest_type ? Types::kNearest : Types::kLogged);
}

RunOp MakeRunner(Context& context, const Workload& workload,
                 const ReplayOptions& options) {
  set_cur_session_id(options.session);
  set_cur_shape_capacity(options.shape_capacity);
  return [&](uint32_t index, std::span<const Buffer> buffers) {
    const Signature& op = workload.ops[index];
    // A log does not mark requests, so each op's own input stands for one.
    if (options.session == kClearingSession) {
      set_cur_input_shape(absl::StrJoin(op.Find(Arg::kSrc)->dims, "x"));
    }
    return Execute(context, op, buffers);
  };
}

absl::Status StartTrace(const ReplayOptions& options) {
  for (const std::string& plugin : options.plugins) {
    if (dlopen(std::filesystem::absolute(plugin).c_str(), RTLD_NOW) != nullptr)
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat("cannot load a plugin: ", dlerror()));
  }
  return Profiler::Instance().Start(
      {.events_per_thread = kUnlimited, .events_in_all = kUnlimited});
}

absl::Status SaveTrace(const ReplayOptions& options, Outcome& outcome) {
  const absl::StatusOr<Trace> trace = Profiler::Instance().Stop();
  RETURN_IF_ERROR(trace.status());
  for (const std::string& warning : trace->warnings()) Say(warning);
  outcome.costliest_ops = trace->Table(10);
  return trace->Save(options.trace);
}

absl::StatusOr<WarmProgress> WarmFrom(Context& context,
                                      const std::string& path) {
  TextFile file(path);
  Manifest manifest;
  ASSIGN_OR_RETURN(manifest, ReadManifest(file));
  const Progress bar("warming");
  absl::StatusOr<WarmProgress> warmed =
      WarmUp(context, manifest,
             {.on_progress =
                  [&](const WarmProgress& now) {
                    bar.Show(now.compiled, now.total);
                  }})
          .Wait();
  if (warmed.ok() && warmed->failed > 0)
    Say(absl::StrCat("cannot build ", warmed->failed,
                     " of the manifest's ops here; the first: ",
                     warmed->first_failure.message()));
  return warmed;
}

absl::Status NothingRuns(const Workload& workload) {
  if (workload.skipped.empty()) {
    return absl::InvalidArgumentError(
        "the log has no exec lines of primitives; capture it with "
        "ONEDNN_VERBOSE=profile");
  }
  const auto& [reason, lines] = *std::ranges::max_element(
      workload.skipped, {}, [](const auto& entry) { return entry.second; });
  return absl::FailedPreconditionError(
      absl::StrCat("none of the ops can run here. The commonest reason, for ",
                   FormatCount(lines), " of them: ", reason));
}

absl::Status CheckComparisons(const CompareStats& comparisons, bool asked) {
  if (asked && comparisons.compared + comparisons.failed == 0)
    return absl::FailedPreconditionError("no op was compared");
  if (comparisons.mismatched + comparisons.failed == 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(
      comparisons.mismatched, " ops differ from the reference, and ",
      comparisons.failed, " could not be compared"));
}

}  // namespace

absl::Status Replay(const ReplayOptions& options) {
  for (const std::string& output : {options.trace, options.save_manifest}) {
    if (output.empty()) continue;
    RETURN_IF_ERROR(CheckIsNoInput(output, options.files));
    RETURN_IF_ERROR(CheckWritable(output));
  }
  MentionWhatIsIgnored(options);
  Options cache;
  ASSIGN_OR_RETURN(cache, CacheOptions(options));
  auto context = std::make_unique<Context>(cache);
  RETURN_IF_ERROR(context->status());
  const Device device = context->device();
  if (!device.fallback_cause().empty())
    Say("running on the CPU, since " + device.fallback_cause());
  Outcome outcome;
  outcome.device = device.name();
  ASSIGN_OR_RETURN(outcome.workload, Load(*context, options));
  const Workload& workload = outcome.workload;
  for (const std::string& warning : workload.damage.warnings) Say(warning);
  for (const auto& [change, lines] : workload.changed)
    Say(absl::StrCat("in ", FormatCount(lines), " executions, ", change));
  if (workload.sequence.empty()) {
    if (options.json) std::cout << OutcomeAsJson(outcome, options);
    return NothingRuns(workload);
  }

  if (!options.warm.empty()) {
    ASSIGN_OR_RETURN(outcome.warmed, WarmFrom(*context, options.warm));
  }
  context->AwaitBackgroundWork();
  const Inputs inputs(workload);
  PassOptions pass = {"primcache", device, options.threads, options.checksum,
                      [&] { return MakeRunner(*context, workload, options); }};
  if (!options.trace.empty()) {
    RETURN_IF_ERROR(StartTrace(options));
  }
  ASSIGN_OR_RETURN(outcome.ours, RunPass(workload, inputs, pass));
  if (!options.trace.empty()) {
    RETURN_IF_ERROR(SaveTrace(options, outcome));
  }
  context->AwaitBackgroundWork();
  if (!options.save_manifest.empty()) {
    RETURN_IF_ERROR(Manifest::Of(*context).Save(options.save_manifest));
  }
  outcome.stats = context->GetStats();
  context.reset();

  if (options.baseline) {
    pass.label = "baseline";
    pass.make_runner = [&] { return MakeBaselineRunner(workload, device); };
    ASSIGN_OR_RETURN(outcome.baseline, RunPass(workload, inputs, pass));
  }
  std::cout << (options.json ? OutcomeAsJson(outcome, options)
                             : OutcomeAsText(outcome, options));
  return CheckComparisons(outcome.stats.comparisons, options.compare);
}

}  // namespace primcache::cli
