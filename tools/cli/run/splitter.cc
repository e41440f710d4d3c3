#include "cli/run/splitter.h"

#include <algorithm>

#include "cli/log/text_file.h"
#include "cli/log/verbose_line.h"

namespace primcache::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;

// The length of the longest end of `text` that a marker starts with.
size_t PartialMarker(std::string_view text) {
  size_t longest = 0;
  for (const std::string_view marker : kMarkers) {
    for (size_t size = 1; size < marker.size(); ++size) {
      if (text.ends_with(marker.substr(0, size)))
        longest = std::max(longest, size);
    }
  }
  return longest;
}

}  // namespace

void Splitter::Add(std::string_view piece) {
  std::string_view text = held_.append(piece);
  while (true) {
    const size_t marker = FindMarker(text).first;
    const size_t own =
        marker != kNone
            ? marker
            : text.size() - (piece.empty() ? 0 : PartialMarker(text));
    if (own > 0) own_(text.substr(0, own));
    text.remove_prefix(own);
    const size_t end = text.find('\n');
    if (marker == kNone || (end == kNone && text.size() < kMaxLineBytes)) break;
    line_(text.substr(0, end));
    text.remove_prefix(end == kNone ? text.size() : end + 1);
  }
  held_.erase(0, held_.size() - text.size());
}

void Splitter::Finish() {
  Add({});
  if (!held_.empty()) line_(std::exchange(held_, ""));
}

}  // namespace primcache::cli
