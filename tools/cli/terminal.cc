#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "primcache/session.h"

namespace primcache::cli {

std::string Printable(std::string_view text) {
  std::string printable;
  for (char c : text) {
    if (absl::ascii_isprint(c)) {
      printable.push_back(c);
    } else {
      absl::StrAppendFormat(&printable, "\\x%02x", static_cast<uint8_t>(c));
    }
  }
  return printable;
}

void Say(std::string_view message) {
  std::cerr << "primcache: " << Printable(message) << '\n';
}

std::string Paragraph(std::string_view text) {
  constexpr size_t kColumns = 80;
  std::string lines;
  size_t start = 0;
  const std::string printable = Printable(text);
  for (std::string_view word : absl::StrSplit(printable, ' ')) {
    if (!lines.empty()) {
      const bool fits = lines.size() - start + 1 + word.size() <= kColumns;
      if (!fits) start = lines.size() + 1;
      lines += fits ? " " : "\n  ";
    }
    lines += word;
  }
  return lines + "\n";
}

std::string Clipped(std::string_view text, size_t most) {
  return text.size() <= most ? std::string(text)
                             : absl::StrCat(text.substr(0, most - 3), "...");
}

std::string SessionName(int64_t id) {
  if (id == kDefaultSession) return "default";
  return id == kClearingSession ? "clearing" : absl::StrCat(id);
}

// Never rounded up to all.
std::string FormatShare(double share) {
  return absl::StrFormat("%.1f%%",
                         share < 1 ? std::min(100 * share, 99.9) : 100 * share);
}

std::string FormatCount(uint64_t count) {
  std::string digits = absl::StrCat(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3)
    digits.insert(digits.begin() + at, ',');
  return digits;
}

std::string FormatSize(double bytes) {
  if (std::abs(bytes) < 1024) return absl::StrFormat("%.0f B", bytes);
  const char* unit = "KMGT";
  for (bytes /= 1024; std::abs(bytes) >= 1024 && unit[1] != '\0'; ++unit) {
    bytes /= 1024;
  }
  return absl::StrFormat("%.1f %ciB", bytes, *unit);
}

std::string FormatSeconds(double seconds) {
  if (std::abs(seconds) >= 1) return absl::StrFormat("%.2f s", seconds);
  if (std::abs(seconds) >= 1e-3)
    return absl::StrFormat("%.1f ms", seconds * 1e3);
  return absl::StrFormat("%.1f us", seconds * 1e6);
}

void Table::Add(std::vector<std::string> cells) {
  cells.resize(alignment_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::Text() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      absl::StrAppend(&line, "  ",
                      alignment_[i] == 'r' ? gap + row[i] : row[i] + gap);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

Progress::Progress(std::string label)
    : label_(std::move(label)), visible_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (visible_) std::cerr << "\r\x1b[K";
}

void Progress::Show(uint64_t done, uint64_t total) const {
  if (!visible_) return;
  std::cerr << absl::StrCat("\r\x1b[K", label_, ": ", FormatCount(done), " of ",
                            FormatCount(total));
}

}  // namespace primcache::cli
