#include "trace/json_text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace primcache::trace {
namespace {

// The length of the well-formed UTF-8 character at the start of `text`, or 0.
size_t CharacterLength(std::string_view text) {
  const auto byte = [&](size_t i) {
    return i < text.size() ? static_cast<uint8_t>(text[i]) : 0;
  };
  if (byte(0) < 0x80) return 1;
  const size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
  uint32_t code = byte(0) & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(i) & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return byte(0) >= 0xc0 && byte(0) < 0xf8 && code >= kLeast[length] &&
                 code < 0x110000 && !surrogate
             ? length
             : 0;
}

}  // namespace

std::string Json(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const size_t length = CharacterLength(text);
    if (length == 0) {
      json += "\\ufffd";
    } else if (text[0] == '"' || text[0] == '\\' ||
               static_cast<uint8_t>(text[0]) < 0x20) {
      absl::StrAppendFormat(&json, "\\u%04x", text[0]);
    } else {
      json += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return json + '"';
}

std::string Json(int64_t value) { return absl::StrCat(value); }
std::string Json(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.15g", value) : "null";
}

}  // namespace primcache::trace
