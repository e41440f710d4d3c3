#include "fuzz/parsers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "cli/analysis/advice.h"
#include "cli/analysis/difference.h"
#include "cli/replay/workload.h"
#include "cli/run/splitter.h"
#include "primcache/manifest.h"

namespace primcache::test {

bool ParseEveryWay(std::string_view bytes) {
  if (const auto signature = ParseSignature(bytes); signature.ok()) {
    const auto again = ParseSignature(ToString(*signature));
    if (!again.ok() || *again != *signature) return false;
  }
  if (const auto manifest = Manifest::Parse(bytes); manifest.ok()) {
    const auto again = Manifest::Parse(manifest->Text());
    if (!again.ok() || again->Text() != manifest->Text()) return false;
  }

  // However a program's output comes in pieces, it is parted alike.
  const auto parted = [&](size_t piece) {
    std::string own;
    std::string lines;
    cli::Splitter splitter(
        [&](std::string_view text) { own += text; },
        [&](std::string_view text) { absl::StrAppend(&lines, text, "\n"); });
    for (size_t at = 0; at < bytes.size(); at += piece)
      splitter.Add(bytes.substr(at, piece));
    splitter.Finish();
    return std::pair(own, lines);
  };
  if (bytes.size() <= 4096 && parted(7) != parted(4096)) return false;

  const int file = memfd_create("input", 0);
  const absl::Cleanup close_file = [&] { close(file); };
  if (write(file, bytes.data(), bytes.size()) != std::ssize(bytes))
    return false;
  const std::vector<std::string> paths = {absl::StrCat("/proc/self/fd/", file)};
  // Logs, traces and snapshots.
  const auto advice = cli::MakeAdvice({.files = paths, .capacities = {2}});
  if (advice.ok() &&
      std::abs(cli::Compare(advice->activity, advice->activity).seconds_lost) >
          0)
    return false;
  // These also have each op checked and a kernel chosen for it.
  cli::LoadLogs(DefaultContext(), paths, cli::Types::kNearest).IgnoreError();
  for (OpKind kind : {OpKind::kConvolution, OpKind::kMatmul})
    cli::LoadProblemLists(DefaultContext(), paths, kind, {}).IgnoreError();
  return true;
}

}  // namespace primcache::test

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (!primcache::test::ParseEveryWay({data, size})) __builtin_trap();
  return 0;
}
