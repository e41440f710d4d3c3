#include "cli/log/line_reader.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace primcache::cli {
namespace {

constexpr unsigned kChunkBytes = 256 << 10;

// Turns chunks of a file into UTF-8, by what the first one looks like.
class Decoder {
 public:
  std::string_view Decode(std::string_view chunk) {
    if (!started_) Detect(chunk);
    if (!low_byte_) return chunk;
    // Chunks are even in size but for the last. Logs are ASCII where it counts.
    narrow_.clear();
    for (size_t i = 0; i + 1 < chunk.size(); i += 2) {
      const char low = chunk[i + *low_byte_];
      const bool ascii = chunk[i + 1 - *low_byte_] == 0 && (low & 0x80) == 0;
      narrow_.push_back(ascii ? low : '?');
    }
    return narrow_;
  }

 private:
  void Detect(std::string_view& chunk) {
    started_ = true;
    const auto zero_at = [&](size_t i) {
      return chunk.size() >= 4 && chunk[i] == 0 && chunk[i + 2] == 0 &&
             chunk[1 - i] != 0;
    };
    if (absl::ConsumePrefix(&chunk, "\xff\xfe") || zero_at(1)) {
      low_byte_ = 0;
    } else if (absl::ConsumePrefix(&chunk, "\xfe\xff") || zero_at(0)) {
      low_byte_ = 1;
    } else {
      chunk = absl::StripPrefix(chunk, "\xef\xbb\xbf");
    }
  }

  bool started_ = false;
  // For UTF-16, which byte of a pair is the low one.
  std::optional<size_t> low_byte_;
  std::string narrow_;
};

}  // namespace

std::string DisplayName(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

absl::Status ForEachLine(
    const std::string& path,
    absl::FunctionRef<void(std::string_view line, size_t number)> visit) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(dup(STDIN_FILENO), "rb")
                  : gzopen(path.c_str(), "rb"),
      gzclose);
  if (file == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot open " + DisplayName(path));
  }
  gzbuffer(file.get(), kChunkBytes / 2);

  Decoder decoder;
  std::vector<char> chunk(kChunkBytes);
  std::string partial;
  size_t number = 1;
  int size = 0;
  while ((size = gzread(file.get(), chunk.data(), kChunkBytes)) > 0) {
    std::string_view text =
        decoder.Decode({chunk.data(), static_cast<size_t>(size)});
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
      const std::string_view line = text.substr(0, end);
      visit(partial.empty() ? line : partial.append(line), number++);
      partial.clear();
    }
    partial.append(text);
    if (partial.size() >= kMaxLineBytes) {
      // Old Macs and progress bars end lines with a carriage return alone.
      const size_t cut = std::min(partial.rfind('\r'), partial.size() - 1) + 1;
      visit(std::string_view(partial).substr(0, cut), number);
      partial.erase(0, cut);
    }
  }
  const int cause = errno;
  if (!partial.empty()) visit(partial, number);

  int code = Z_OK;
  gzerror(file.get(), &code);
  if (code == Z_OK) return absl::OkStatus();
  if (code == Z_ERRNO) {
    return absl::ErrnoToStatus(cause, "cannot read " + DisplayName(path));
  }
  if (code == Z_BUF_ERROR) {
    return absl::DataLossError(
        absl::StrCat(DisplayName(path), " is cut short at line ", number));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(DisplayName(path), " is a damaged gzip file"));
}

}  // namespace primcache::cli
