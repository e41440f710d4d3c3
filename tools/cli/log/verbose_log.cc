#include "cli/log/verbose_log.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cli/log/file_sort.h"
#include "cli/log/text_file.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kWrapped =
    "it looks wrapped onto the next line; save the log to a file, and do not "
    "copy it from a terminal";
constexpr std::string_view kCut =
    "it is cut off, or has fields that are not oneDNN's";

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

// A chat takes these for the names of emoji.
std::string WithoutEmoji(std::string_view text) {
  return absl::StrReplaceAll(text, {{"\U0001F170", ":a:"},
                                    {"\U0001F171", ":b:"},
                                    {"\U0001F18E", ":ab:"},
                                    {"\U0001F524", ":abc:"},
                                    {"\U0001F521", ":abcd:"},
                                    {"\U0001F4AF", ":100:"},
                                    {"\U0001F522", ":1234:"},
                                    {"\U0001F44E", ":-1:"},
                                    {"\u274C", ":x:"},
                                    {"\uFE0F", ""}});
}

// oneDNN prints none of these, so they end the line: a carriage return, or the
// close of a JSON string that wraps it.
std::string_view UpToItsEnd(std::string_view text) {
  for (char end : {'\r', '\\', '"'}) text = text.substr(0, text.find(end));
  return text;
}

}  // namespace

size_t LogDamage::skipped_lines() const {
  size_t lines = 0;
  for (const auto& [reason, count] : skipped_by_reason) lines += count;
  return lines;
}

void VerboseScanner::Scan(std::string_view text, size_t number) {
  if (text.find('\x1b') != kNowhere || text.find("\\u001") != kNowhere) {
    RemoveColours(text, uncoloured_);
    text = uncoloured_;
  }
  if (text.find('\xf0') != kNowhere || text.find('\xe2') != kNowhere)
    text = uncoloured_ = WithoutEmoji(text);
  auto [start, fields] = FindMarker(text);
  if (short_) [[unlikely]] {
    start == kNowhere ? CheckIfWrapped(text) : Settle(/*at_end=*/false);
  }
  while (start != kNowhere) {
    const auto [next, after_next] = FindMarker(text.substr(fields));
    const std::string_view all =
        text.substr(start, next == kNowhere ? kNowhere : fields + next - start);
    const std::string_view line = UpToItsEnd(all);
    Take(line, number,
         /*interrupted=*/next != kNowhere && line.size() == all.size());
    if (next == kNowhere) break;
    if (short_) Settle(/*at_end=*/false);
    start = fields + next;
    fields += after_next;
  }
}

void VerboseScanner::Take(std::string_view text, size_t number,
                          bool interrupted) {
  VerboseLine line;
  switch (const LineType type = ParseVerboseLine(text, line, storage_)) {
    case LineType::kHeader:
      ReadHeader(line.signature);
      [[fallthrough]];
    case LineType::kOther:
      ++damage_.other_lines;
      return;
    case LineType::kUnknownOperation:
      return Skip("its operation is not known", text, number);
    default:
      if (type == LineType::kEvent && line.timed) return Accept(line);
      if (interrupted)
        return Skip("another line starts inside it", text, number);
      short_ = {std::string(text), number, /*whole=*/type == LineType::kEvent};
  }
}

void VerboseScanner::Accept(const VerboseLine& line) {
  ++damage_.read_lines;
  timed_ |= line.timed;
  visit_(line);
}

void VerboseScanner::Skip(std::string_view reason, std::string_view text,
                          size_t number) {
  if (++damage_.skipped_by_reason[std::string(reason)] > 1) return;
  damage_.warnings.push_back(absl::StrCat("line ", number, " of ", name_,
                                          " is skipped, since ", reason, ": ",
                                          text.substr(0, 160)));
}

// The last piece of a wrapped line ends in a time.
void VerboseScanner::CheckIfWrapped(std::string_view next) {
  constexpr int kMostPieces = 64;
  if (!short_) return;
  // In JSON, the piece is the first string that ends in a line break.
  next = absl::StripAsciiWhitespace(next.substr(0, next.find("\\n\"")));
  const size_t comma = next.rfind(',');
  if (double time = 0; (comma != kNowhere || short_->text.ends_with(',')) &&
                       absl::SimpleAtod(next.substr(comma + 1), &time)) {
    Skip(kWrapped, short_->text, short_->number);
    short_.reset();
  } else if (short_->whole || ++short_->lines_after == kMostPieces) {
    Settle(/*at_end=*/false);
  }
}

void VerboseScanner::Settle(bool at_end) {
  const std::optional<Short> held = std::exchange(short_, std::nullopt);
  if (!held) return;
  // Where the others have a time, a last line without one was cut off in its
  // sizes.
  if (!held->whole || (at_end && timed_))
    return Skip(kCut, held->text, held->number);
  VerboseLine line;
  ParseVerboseLine(held->text, line, storage_);
  Accept(line);
}

void VerboseScanner::ReadHeader(std::string_view text) {
  const auto keep = [&](std::string& fact, std::string_view label, char end) {
    const size_t at = text.find(label);
    if (at == kNowhere || !fact.empty()) return;
    const std::string_view rest = text.substr(at + label.size());
    fact = rest.substr(0, std::min<size_t>(rest.find(end), 200));
  };
  for (const char* name : {"DNN v", "DNNL v"}) keep(header_.version, name, ' ');
  keep(header_.instruction_set, "cpu,isa:", '\n');
  keep(header_.threads, ",nthr:", ',');
}

absl::Status VerboseScanner::Read(TextFile& file) {
  RETURN_IF_ERROR(ExpectSort(file, FileSort::kLog));
  name_ = DisplayName(file.path());
  timed_ = false;
  const size_t lines_before = damage_.read_lines;
  const size_t warnings_before = damage_.warnings.size();
  absl::Status read = file.ForEachLine(
      [&](std::string_view text, size_t number) { Scan(text, number); });
  Finish();
  const bool empty = damage_.read_lines == lines_before;
  if (!read.ok() && (empty || !absl::IsDataLoss(read))) return read;
  if (!read.ok()) {
    damage_.cut_short = true;
    damage_.warnings.emplace_back(read.message());
  }
  if (!empty) return absl::OkStatus();
  if (damage_.warnings.size() > warnings_before) {
    return absl::InvalidArgumentError(
        absl::StrCat("none of oneDNN's lines can be read; ",
                     damage_.warnings[warnings_before]));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      name_,
      " has no oneDNN create or exec lines. To capture a log, run: "
      "ONEDNN_VERBOSE=profile,debuginfo=1 "
      "your-program > onednn.log (before oneDNN 3.2, ONEDNN_VERBOSE=2)"));
}

}  // namespace primcache::cli
