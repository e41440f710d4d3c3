#include "cli/manifest.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/json.h"
#include "cli/log/file_sort.h"
#include "cli/output_file.h"
#include "cli/replay/workload.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

// With the layouts that a replay on this machine would use.
absl::StatusOr<Manifest> FromLog(Context& context, TextFile& file) {
  Workload workload;
  ASSIGN_OR_RETURN(workload, LoadLog(context, file));
  for (const std::string& warning : workload.damage.warnings) Say(warning);
  for (const auto& [reason, lines] : workload.skipped)
    Say(absl::StrCat("left out ", FormatCount(lines), " executions: ", reason));
  if (workload.sequence.empty() && workload.skipped.empty()) {
    return absl::InvalidArgumentError(
        DisplayName(file.path()) +
        " has no exec lines; capture it with ONEDNN_VERBOSE=profile");
  }
  std::vector<uint64_t> uses(workload.ops.size());
  for (uint32_t op : workload.sequence) ++uses[op];
  Manifest manifest;
  for (size_t op = 0; op < uses.size(); ++op)
    manifest.Add(workload.ops[op], uses[op]);
  return manifest;
}

void List(const Manifest& manifest, bool json) {
  Table table("rl");
  table.Add({"uses", absl::StrCat(FormatCount(manifest.size()),
                                  " ops, the hottest first")});
  Json ops = Json::array();
  for (const auto& [signature, uses] : manifest.entries()) {
    table.Add({FormatCount(uses), ToString(signature)});
    ops.push_back({{"uses", uses}, {"signature", ToString(signature)}});
  }
  std::cout << (json ? ToText({{"count", manifest.size()}, {"ops", ops}})
                     : table.Text());
}

}  // namespace

absl::StatusOr<Manifest> ReadManifest(TextFile& file) {
  // Past what a manifest may be, so that it is refused for its size.
  constexpr size_t kMostBytes = size_t{65} << 20;
  RETURN_IF_ERROR(ExpectSort(file, FileSort::kManifest));
  std::string text;
  while (text.size() < kMostBytes && !file.Peek().empty()) text += file.Take();
  RETURN_IF_ERROR(file.status());
  absl::StatusOr<Manifest> manifest = Manifest::Parse(text);
  if (manifest.ok()) return manifest;
  return absl::Status(manifest.status().code(),
                      absl::StrCat("manifest ", DisplayName(file.path()), ": ",
                                   manifest.status().message()));
}

absl::Status MakeManifest(const ManifestOptions& options) {
  Context context({.stats_file = "", .metrics_file = "", .manifest = ""});
  RETURN_IF_ERROR(context.status());
  Manifest all;
  for (const std::string& path : options.files) {
    TextFile file(path);
    const bool manifest = SortOf(file) == FileSort::kManifest;
    // A manifest may be merged into itself.
    if (!manifest) {
      RETURN_IF_ERROR(CheckIsNoInput(options.output, {&path, 1}));
    }
    Manifest one;
    ASSIGN_OR_RETURN(one,
                     manifest ? ReadManifest(file) : FromLog(context, file));
    all.Merge(one);
  }
  if (options.output.empty()) return List(all, options.json), absl::OkStatus();
  if (options.output == "-") return WriteOutput("-", all.Text());
  RETURN_IF_ERROR(all.Save(options.output));
  if (options.json) std::cout << ToText({{"count", all.size()}});
  Say(absl::StrCat("wrote ", FormatCount(all.size()), " ops to ",
                   options.output));
  return absl::OkStatus();
}

}  // namespace primcache::cli
