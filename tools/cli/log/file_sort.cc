#include "cli/log/file_sort.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace primcache::cli {

FileSort SortOf(TextFile& file) {
  if (absl::StrContains(file.Peek(), "primcache-manifest") &&
      !absl::StrContains(file.Peek(), "_verbose,"))
    return FileSort::kManifest;
  const std::string_view start = file.Peek().substr(0, 4096);
  // A log may be JSON too, a line at a time. JSON may follow prose or a fence.
  if (absl::StrContains(start, "_verbose,")) return FileSort::kLog;
  // By any of its keys, since another tool may have reordered them.
  for (const char* key :
       {"\"primcache_snapshot\"", "\"by_kind\"", "\"recent_misses\""}) {
    if (absl::StrContains(start, key)) return FileSort::kSnapshot;
  }
  return absl::StrContains(start, "\"traceEvents\"") ? FileSort::kTrace
                                                     : FileSort::kLog;
}

std::string_view NameOf(FileSort sort) {
  constexpr std::string_view kNames[] = {"log", "trace", "snapshot",
                                         "manifest"};
  return kNames[static_cast<int>(sort)];
}

absl::Status ExpectSort(TextFile& file, FileSort sort) {
  const FileSort found = SortOf(file);
  if (found == sort || found == FileSort::kLog) return absl::OkStatus();
  constexpr std::string_view kReaders[] = {"", "stats, advise or report",
                                           "stats or top",
                                           "manifest or replay --warm"};
  return absl::InvalidArgumentError(absl::StrCat(
      DisplayName(file.path()), " is a ", NameOf(found), ", not a ",
      NameOf(sort), "; read it with ", kReaders[static_cast<int>(found)]));
}

}  // namespace primcache::cli
