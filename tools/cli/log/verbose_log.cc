#include "cli/log/verbose_log.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/log/file_sort.h"
#include "cli/log/text_file.h"
#include "cli/status_macros.h"

namespace primcache::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Removes ANSI escape sequences, raw or as JSON writes them.
void RemoveColours(std::string_view text, std::string& plain) {
  plain.clear();
  while (!text.empty()) {
    size_t end = text.starts_with("\x1b[")                      ? 2
                 : absl::StartsWithIgnoreCase(text, "\\u001b[") ? 7
                                                                : 0;
    if (end == 0) {
      plain.push_back(text[0]);
    } else {
      while (end < text.size() && !absl::ascii_isalpha(text[end])) ++end;
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

// The start and the end of the first marker, or kNone twice.
std::pair<size_t, size_t> FindMarker(std::string_view text) {
  constexpr std::string_view kTail = "_verbose,";
  for (size_t at = 0; (at = text.find(kTail, at)) != kNone; ++at) {
    for (std::string_view name : {"onednn", "mkldnn", "dnnl"}) {
      if (text.substr(0, at).ends_with(name)) {
        return {at - name.size(), at + kTail.size()};
      }
    }
  }
  return {kNone, kNone};
}

}  // namespace

void VerboseScanner::Scan(std::string_view text, const std::string& path,
                          size_t number) {
  if (text.find('\x1b') != kNone || text.find("\\u001") != kNone) {
    RemoveColours(text, uncoloured_);
    text = uncoloured_;
  }
  for (size_t start = FindMarker(text).second; start != kNone;) {
    text.remove_prefix(start);
    const auto [next, after_next] = FindMarker(text);
    start = after_next;
    // oneDNN prints none of these, so they end the line: a carriage return, or
    // the close of a JSON string that wraps it.
    std::string_view fields = text.substr(0, next);
    for (char end : {'\r', '\\', '"'})
      fields = fields.substr(0, fields.find(end));

    VerboseLine line;
    const LineType type = ParseVerboseLine(fields, line, storage_);
    if (type == LineType::kEvent) {
      ++events_in_file_;
      visit_(line);
    } else if (type == LineType::kUnreadable &&
               ++damage_.unreadable_lines == 1) {
      damage_.warnings.push_back(absl::StrCat(
          "the first verbose line that cannot be read is line ", number, " of ",
          DisplayName(path), ": ", fields.substr(0, 160)));
    }
  }
}

absl::Status VerboseScanner::Read(TextFile& file) {
  TRY(ExpectSort(file, FileSort::kLog));
  const std::string& path = file.path();
  absl::Status read = file.ForEachLine(
      [&](std::string_view text, size_t number) { Scan(text, path, number); });
  const bool empty = std::exchange(events_in_file_, 0) == 0;
  if (!read.ok() && (empty || !absl::IsDataLoss(read))) return read;
  if (!read.ok()) {
    damage_.cut_short = true;
    damage_.warnings.emplace_back(read.message());
  }
  if (!empty) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      DisplayName(path), " has no oneDNN create or exec lines",
      damage_.warnings.empty() ? "" : " (" + damage_.warnings.back() + ")",
      ". To capture a log, run: ONEDNN_VERBOSE=profile,debuginfo=1 "
      "your-program > onednn.log (before oneDNN 3.2, ONEDNN_VERBOSE=2)"));
}

}  // namespace primcache::cli
