#include "cli/log/text_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <locale>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace primcache::cli {
namespace {

constexpr unsigned kChunkBytes = 256 << 10;

// Turns chunks of a file into UTF-8. Windows' shells save UTF-16.
class Decoder {
 public:
  std::string_view Decode(std::string_view chunk) {
    if (!std::exchange(started_, true)) {
      const auto zeros_from = [&](size_t i) {
        return chunk.size() > 3 && chunk[i] == 0 && chunk[i + 2] == 0;
      };
      swaps_ = absl::ConsumePrefix(&chunk, "\xfe\xff") || zeros_from(0);
      wide_ =
          swaps_ || absl::ConsumePrefix(&chunk, "\xff\xfe") || zeros_from(1);
      absl::ConsumePrefix(&chunk, "\xef\xbb\xbf");
    }
    if (!wide_) return chunk;
    // Chunks are even in size but for the last.
    std::u16string units(chunk.size() / 2, 0);
    std::memcpy(units.data(), chunk.data(), 2 * units.size());
    if (swaps_) swab(chunk.data(), units.data(), 2 * std::ssize(units));
    narrow_.resize(3 * units.size());
    char8_t* to = narrow_.data();
    // It stops at half of a pair, which is skipped.
    for (const char16_t* from = units.data();
         from < units.data() + units.size(); ++from) {
      std::mbstate_t state = {};
      std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(
          std::locale::classic())
          .out(state, from, units.data() + units.size(), from, to,
               narrow_.data() + narrow_.size(), to);
    }
    return {reinterpret_cast<char*>(narrow_.data()),
            reinterpret_cast<char*>(to)};
  }

 private:
  bool started_ = false;
  bool wide_ = false;
  bool swaps_ = false;
  std::u8string narrow_;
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
