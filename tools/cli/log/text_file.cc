#include "cli/log/text_file.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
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

struct TextFile::State {
  explicit State(const std::string& path) : bytes(path) {}

  ByteSource bytes;
  Decoder decoder;
  std::vector<char> chunk = std::vector<char>(kChunkBytes);
  std::string_view peeked;
};

TextFile::TextFile(const std::string& path)
    : path_(path), state_(std::make_unique<State>(path)) {}

TextFile::~TextFile() = default;

std::string_view TextFile::Peek() {
  State& state = *state_;
  if (!state.peeked.empty()) return state.peeked;
  if (const size_t size = state.bytes.Read(state.chunk); size > 0)
    state.peeked = state.decoder.Decode({state.chunk.data(), size});
  return state.peeked;
}

std::string_view TextFile::Take() {
  Peek();
  return std::exchange(state_->peeked, {});
}

absl::Status TextFile::ForEachLine(
    absl::FunctionRef<void(std::string_view line, size_t number)> visit) {
  std::string partial;
  size_t number = 1;
  for (std::string_view text; !(text = Take()).empty();) {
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
  if (!partial.empty()) visit(partial, number);
  absl::Status ended = status();
  if (!absl::IsDataLoss(ended)) return ended;
  return absl::DataLossError(
      absl::StrCat(ended.message(), " at line ", number));
}

absl::Status TextFile::status() const { return state_->bytes.status(); }

}  // namespace primcache::cli
