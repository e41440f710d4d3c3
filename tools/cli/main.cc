// The command line: which command, with which options, and the exit status.

#include <exception>
#include <functional>
#include <iostream>
#include <limits>
#include <new>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/advise.h"
#include "cli/demo/demo.h"
#include "cli/devices.h"
#include "cli/diff.h"
#include "cli/footprint.h"
#include "cli/manifest.h"
#include "cli/replay/replay.h"
#include "cli/report/report.h"
#include "cli/run/run.h"
#include "cli/stats.h"
#include "cli/terminal.h"
#include "cli/top/top.h"
#include "primcache/context.h"

namespace primcache::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;
constexpr int kMaxThreads = 1024;

using Command = std::function<absl::Status()>;

// A flag whose text `read` turns into a value. CLI11's own conversions would
// wrap a negative count around, and read 010 as eight.
template <typename Target, typename Read>
CLI::Option* AddValue(CLI::App& app, const std::string& flag,
                      const std::string& type, Target& target, Read read,
                      const std::string& help) {
  const auto store = [&target, read, flag](const std::string& text) {
    const auto value = read(text);
    if (!value.ok()) {
      throw CLI::ValidationError(flag, std::string(value.status().message()));
    }
    target = *value;
  };
  return app.add_option_function<std::string>(flag, store, help)
      ->type_name(type);
}

template <typename T>
auto Between(T least, T most = std::numeric_limits<T>::max()) {
  return [=](const std::string& text) -> absl::StatusOr<T> {
    if (T value = 0;
        absl::SimpleAtoi(text, &value) && value >= least && value <= most) {
      return value;
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", text, "\" is not a whole number from ", least,
        most == std::numeric_limits<T>::max() ? " up"
                                              : absl::StrCat(" to ", most)));
  };
}

absl::StatusOr<SessionId> ReadSession(const std::string& text) {
  if (text == "default") return kDefaultSession;
  if (text == "clearing") return kClearingSession;
  if (SessionId id = 0; absl::SimpleAtoi(text, &id)) return id;
  return absl::InvalidArgumentError(
      "\"" + text + "\" is not default, clearing or a session ID");
}

absl::StatusOr<OpKind> ReadShapesKind(const std::string& text) {
  if (text == "conv") return OpKind::kConvolution;
  if (text == "matmul") return OpKind::kMatmul;
  return absl::InvalidArgumentError("\"" + text + "\" is not conv or matmul");
}

// Whether the device is there is no matter of usage, so that is found later.
absl::StatusOr<std::string> ReadDevice(const std::string& text) {
  absl::Status status = Device::Select(text).status();
  if (absl::IsInvalidArgument(status)) return status;
  return text;
}

auto ListBetween(size_t least, size_t most) {
  return [=](const std::string& text) -> absl::StatusOr<std::vector<size_t>> {
    std::vector<size_t> values;
    for (std::string_view item : absl::StrSplit(text, ',')) {
      const absl::StatusOr<size_t> value =
          Between(least, most)(std::string(item));
      if (!value.ok()) return value.status();
      values.push_back(*value);
    }
    return values;
  };
}

// 0.9, 90 and 90% are the same.
absl::StatusOr<double> ReadRate(const std::string& text) {
  const std::string_view number = absl::StripSuffix(text, "%");
  if (double rate = 0;
      absl::SimpleAtod(number, &rate) && rate >= 0 && rate <= 100)
    return rate > 1 || number != text ? rate / 100 : rate;
  return absl::InvalidArgumentError("\"" + text +
                                    "\" is not a rate such as 0.9 or 90%");
}

void AddJson(CLI::App& app, bool& json) {
  app.add_flag("--json", json, "Print one JSON object");
}

void AddReplay(CLI::App& parent, Command& command) {
  static ReplayOptions options;
  CLI::App& app = *parent.add_subcommand(
      "replay", "Run the ops of a ONEDNN_VERBOSE log through the cache");
  app.add_option("FILE", options.files,
                 "Logs, plain or compressed, or - for standard input")
      ->required();
  AddValue(app, "--threads", "N", options.threads, Between(1, kMaxThreads),
           "Threads that each run the whole file (1)");
  AddValue(app, "--session", "default|clearing|ID", options.session,
           ReadSession, "The session to run in (default)");
  AddValue(app, "--shape-capacity", "N", options.shape_capacity,
           Between<size_t>(1),
           "Input shapes that the clearing session keeps (1)");
  AddValue(app, "--capacity", "N", options.capacity, Between<size_t>(0),
           "Compiled primitives to keep; 0 turns caching off (no limit; 4096 "
           "with --budget)");
  AddValue(app, "--budget", "SIZE", options.budget_bytes, ParseByteSize,
           "Memory that the cache may keep, such as 64MiB (no limit)");
  AddValue(app, "--device", "cpu|xpu|xpu:N|auto", options.device, ReadDevice,
           "Where to run; auto prefers an XPU (cpu)");
  AddValue(app, "--kernels", "exact|shared|adaptive", options.kernels,
           ParseShapes,
           "A primitive for each shape, a few for all, or the one and then the "
           "other (exact)");
  CLI::Option* shapes =
      AddValue(app, "--shapes", "conv|matmul", options.shapes, ReadShapesKind,
               "Read benchdnn problem lists, not logs");
  AddValue(app, "--batch", "N", options.batch,
           Between<int64_t>(1, std::numeric_limits<int>::max()),
           "Override the problems' minibatch")
      ->needs(shapes);
  app.add_flag("--nearest-type", options.nearest_type,
               "Run in f32 what this device cannot run in its logged type");
  app.add_flag("--baseline", options.baseline,
               "Also run the ops through oneDNN's own cache");
  app.add_flag("--checksum", options.checksum,
               "Sum the absolute values of all outputs");
  app.add_flag("--compare", options.compare,
               "Check each op against a reference; exit with 1 if any differs");
  app.add_option("--warm", options.warm,
                 "First compile the ops of this manifest")
      ->type_name("FILE");
  app.add_option("--save-manifest", options.save_manifest,
                 "Save the ops that are cached at the end")
      ->type_name("FILE");
  CLI::Option* trace =
      app.add_option("--trace", options.trace, "Save a Chrome trace")
          ->type_name("FILE");
  app.add_option("--plugin", options.plugins,
                 "Load a child profiler's shared library")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(trace);
  AddJson(app, options.json);
  app.callback([&] { command = [] { return Replay(options); }; });
}

void AddFootprint(CLI::App& parent, Command& command) {
  static FootprintOptions options;
  CLI::App& app = *parent.add_subcommand(
      "footprint", "Measure the memory of compiled primitives on this machine");
  app.add_option("FILE", options.files,
                 "Logs whose ops to measure, in place of a built-in set");
  AddJson(app, options.json);
  app.callback([&] { command = [] { return Footprint(options); }; });
}

void AddStats(CLI::App& parent, Command& command) {
  static StatsOptions options;
  CLI::App& app = *parent.add_subcommand(
      "stats", "Show the hit rate, and where the time and the memory go");
  app.add_option(
         "FILE", options.files,
         "ONEDNN_VERBOSE logs, traces or one snapshot; - for standard input")
      ->required();
  AddValue(app, "--fail-under", "RATE", options.fail_under, ReadRate,
           "Exit with 1 if the hit rate is unknown or below this, such as 90%");
  AddValue(app, "--top", "N", options.top, Between<size_t>(1),
           "How many ops and sessions to list (5)");
  AddJson(app, options.json);
  app.callback([&] { command = [] { return ShowStats(options); }; });
}

void AddAdviceOptions(CLI::App& app, AdviceOptions& options) {
  app.add_option("FILE", options.files,
                 "ONEDNN_VERBOSE logs or traces; - for standard input")
      ->required();
  AddValue(app, "--capacities", "N,N...", options.capacities,
           ListBetween(0, kUnlimited),
           "The capacities to model (16, 32 and so on, until all fits)");
  AddValue(app, "--buckets", "N,N...", options.multiples,
           ListBetween(1, size_t{1} << 30),
           "The multiples to try padding the input to (8,16,32,64)");
}

void AddAdvise(CLI::App& parent, Command& command) {
  static AdviceOptions options;
  static bool json = false;
  CLI::App& app = *parent.add_subcommand(
      "advise",
      "Model other capacities and padded inputs, and say what to change");
  AddAdviceOptions(app, options);
  AddJson(app, json);
  app.callback([&] { command = [] { return Advise(options, json); }; });
}

void AddReport(CLI::App& parent, Command& command) {
  static AdviceOptions options;
  static std::string output = "-";
  CLI::App& app = *parent.add_subcommand(
      "report", "Write the advice as one HTML page, with charts");
  AddAdviceOptions(app, options);
  app.add_option("-o,--output", output,
                 "Where to write it; standard output if left out")
      ->type_name("FILE");
  app.callback([&] { command = [] { return Report(options, output); }; });
}

void AddRun(CLI::App& parent, Command& command, int& exit_status) {
  static RunOptions options;
  CLI::App& app = *parent.add_subcommand(
      "run",
      "Run a program with oneDNN's log on, and end with statistics and advice");
  app.add_option("PROGRAM", options.command,
                 "After --, the program and its arguments")
      ->required();
  app.add_option("--log", options.log, "Save the log too")->type_name("FILE");
  AddJson(app, options.json);
  app.positionals_at_end();
  app.callback([&] { command = [&] { return Run(options, exit_status); }; });
}

void AddDiff(CLI::App& parent, Command& command) {
  static DiffOptions options;
  CLI::App& app = *parent.add_subcommand(
      "diff", "Show where one run lost time against another, and why");
  app.add_option("A", options.before, "The log or trace from before")
      ->required();
  app.add_option("B", options.after, "The one from after")->required();
  AddValue(app, "--top", "N", options.top, Between<size_t>(1),
           "How many changes and ops to list (10)");
  AddJson(app, options.json);
  app.callback([&] { command = [] { return Diff(options); }; });
}

void AddTop(CLI::App& parent, Command& command) {
  static std::string file;
  static bool once = false;
  CLI::App& app =
      *parent.add_subcommand("top", "Follow a running program's cache");
  app.add_option("FILE", file, "The program's PRIMCACHE_STATS_FILE")
      ->required();
  app.add_flag("--once", once, "Print one view and exit");
  app.callback([&] { command = [] { return Top(file, once); }; });
}

void AddManifest(CLI::App& parent, Command& command) {
  static ManifestOptions options;
  CLI::App& app = *parent.add_subcommand(
      "manifest", "List or merge manifests, or make one from verbose logs");
  app.add_option("FILE", options.files,
                 "Manifests and ONEDNN_VERBOSE logs; - for standard input")
      ->required();
  app.add_option("-o,--output", options.output,
                 "Save them as one manifest, and do not list them")
      ->type_name("FILE");
  AddJson(app, options.json);
  app.callback([&] { command = [] { return MakeManifest(options); }; });
}

void AddDevices(CLI::App& parent, Command& command) {
  static bool json = false;
  CLI::App& app =
      *parent.add_subcommand("devices", "List the devices that ops can run on");
  AddJson(app, json);
  app.callback([&] { command = [] { return ListDevices(json); }; });
}

std::string UsageMessage(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> left = app.remaining();
  if (!app.get_subcommands().empty() || left.empty() ||
      left[0].starts_with('-'))
    return absl::StrCat(absl::StripPrefix(error.what(), "primcache: "),
                        "; see --help");
  std::string message = absl::StrCat("there is no command \"", left[0],
                                     "\"; see --help, or try one of:");
  for (const CLI::App* command : app.get_subcommands(nullptr))
    absl::StrAppend(&message, " ", command->get_name());
  return message;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "Shows what a oneDNN primitive cache is doing. With no command, runs "
      "two image networks over changing sizes, with primcache and without.",
      "primcache");
  app.set_version_flag("--version", "primcache " PRIMCACHE_VERSION);
  app.require_subcommand(0, 1);
  bool as_json = false;
  Command command = [&] { return Demo(as_json); };
  CLI::Option* json =
      app.add_flag("--json", as_json, "With no command, print one JSON object");
  int exit_status = 0;
  AddRun(app, command, exit_status);
  AddStats(app, command);
  AddAdvise(app, command);
  AddReport(app, command);
  AddDiff(app, command);
  AddTop(app, command);
  AddReplay(app, command);
  AddManifest(app, command);
  AddFootprint(app, command);
  AddDevices(app, command);
  for (CLI::App* subcommand : app.get_subcommands({}))
    subcommand->excludes(json);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    Say(UsageMessage(app, error));
    return kWrongUsage;
  }

  absl::Status status = command();
  if (!std::cout.flush()) {
    status.Update(absl::DataLossError("cannot write to standard output"));
  }
  if (status.ok()) return exit_status;
  Say(status.message());
  return exit_status != 0 ? exit_status : kFailed;
}

}  // namespace
}  // namespace primcache::cli

int main(int argc, char** argv) {
  try {
    return primcache::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    primcache::cli::Say("out of memory");
  } catch (const std::exception& error) {
    primcache::cli::Say(error.what());
  }
  return primcache::cli::kFailed;
}
