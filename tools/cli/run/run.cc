#include "cli/run/run.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/advise.h"
#include "cli/json.h"
#include "cli/output_file.h"
#include "cli/run/child.h"
#include "cli/run/snapshots.h"
#include "cli/run/splitter.h"
#include "cli/stats.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

void SwitchTheLogOn() {
  // oneDNN before 3.2 ignores the first, which is too long for a number.
  setenv("ONEDNN_VERBOSE", "profile,debuginfo=1", 1);
  for (const char* name : {"DNNL_VERBOSE", "MKLDNN_VERBOSE"})
    setenv(name, "2", 1);
  // Python holds back what it prints to a pipe.
  if (isatty(STDOUT_FILENO) != 0) setenv("PYTHONUNBUFFERED", "1", 0);
}

// The advice calls oneDNN in this process too.
void SwitchTheLogOff() {
  for (const char* name : {"ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE"})
    unsetenv(name);
}

void Show(Activity activity, int exit_status, bool json) {
  const size_t top = StatsOptions().top;
  for (const std::string& warning : activity.damage.warnings) Say(warning);
  const bool is_log = activity.source == FileSort::kLog;
  const bool empty = is_log && activity.damage.read_lines == 0;
  if (empty)
    Say("the program ran nothing on oneDNN or on primcache, or sent its "
        "standard output elsewhere. ONNX Runtime has kernels of its own: call "
        "primcache.onnx.enable() first, to run it on primcache's provider");
  const std::string stats =
      json ? StatsAsJson(activity, top) : StatsAsText(activity, top);
  const absl::StatusOr<Advice> advice =
      is_log ? MakeAdvice(std::move(activity), {})
             : absl::NotFoundError("a snapshot has its advice in its remarks");
  if (json) {
    std::cout << ToText(
        {{"exit_status", exit_status},
         {"stats", Json::parse(stats)},
         {"advice",
          advice.ok() ? Json::parse(AdviceAsJson(*advice)) : Json()}});
  } else if (!empty) {
    std::cout << "\n"
              << stats
              << (advice.ok() ? "\n" + RecommendationsAsText(*advice) : "");
  }
}

}  // namespace

absl::Status Run(const RunOptions& options, int& exit_status) {
  std::ofstream log;
  if (!options.log.empty()) {
    RETURN_IF_ERROR(CheckIsNoInput(options.log, options.command));
    log.open(options.log);
    if (!log) return absl::ErrnoToStatus(errno, "cannot write " + options.log);
  }
  Snapshots snapshots;
  if (const absl::Status asked = snapshots.Ask(); !asked.ok())
    Say(absl::StrCat("primcache's own statistics will not be shown: ",
                     asked.message()));
  SwitchTheLogOn();
  std::ostream& passed = options.json ? std::cerr : std::cout;
  absl::StatusOr<int> ended;
  const auto feed = [&](VerboseScanner& scanner) {
    size_t number = 0;
    Splitter splitter(
        [&](std::string_view own) { passed << own << std::flush; },
        [&](std::string_view line) {
          scanner.Scan(line, ++number);
          if (log.is_open()) log << line << '\n';
        });
    ended =
        RunChild(options.command, options.json ? STDERR_FILENO : STDOUT_FILENO,
                 [&](std::string_view piece) { splitter.Add(piece); });
    splitter.Finish();
    scanner.Finish();
  };
  Activity activity = ScanActivity(feed, Keep::kLookUps);
  exit_status = ended.value_or(absl::IsNotFound(ended.status()) ? 127 : 126);
  RETURN_IF_ERROR(ended.status());
  SwitchTheLogOff();
  // The log has only the few of primcache's ops that run on oneDNN.
  if (std::optional<Activity> own = snapshots.Collect()) {
    if (const Totals& logged = activity.total; logged.executions > 0)
      own->remarks.push_back(
          absl::StrCat("oneDNN's log has ", FormatCount(logged.executions),
                       " executions and ", FormatCount(logged.misses),
                       " compiles, in ", FormatSeconds(logged.seconds()),
                       ". Some may be a framework's own. To see them, save the "
                       "log with --log, and give it to stats or advise."));
    activity = *std::move(own);
  }
  Show(std::move(activity), exit_status, options.json);
  if (log.is_open() && !log.flush())
    return absl::DataLossError("cannot write all of " + options.log);
  return absl::OkStatus();
}

}  // namespace primcache::cli
