// The text form of a signature, as docs/formats.md gives it.

#include <bit>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "primcache/signature.h"
#include "signature/errors.h"
#include "signature/fields.h"
#include "signature/layout.h"

namespace primcache {
namespace {

using Parts = std::vector<std::string_view>;

constexpr std::pair<std::string_view, Layout> kNamedLayouts[] = {
    {"transposed", Layout::Transposed()},
    {"channels_last", Layout::ChannelsLast()},
    {"any", Layout::Any()}};

std::string Format(int64_t value) { return absl::StrCat(value); }
std::string Format(const Dims& dims) { return DimsText(dims); }

// The shortest digits that read back exactly; a NaN keeps its bits.
std::string Format(float value) {
  if (std::isnan(value)) {
    return absl::StrCat("#", absl::Hex(std::bit_cast<uint32_t>(value)));
  }
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

std::string Format(const std::vector<float>& values) {
  std::string text;
  for (float value : values)
    absl::StrAppend(&text, text.empty() ? "" : ",", Format(value));
  return text;
}

template <typename Enum>
  requires std::is_enum_v<Enum>
std::string Format(Enum value) {
  return std::string(Name(value));
}

template <typename T, typename... Base>
bool ReadNumber(std::string_view text, T& value, Base... base) {
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

bool Read(std::string_view text, int64_t& value) {
  return ReadNumber(text, value);
}

bool Read(std::string_view text, float& value) {
  if (!absl::ConsumePrefix(&text, "#")) return ReadNumber(text, value);
  uint32_t bits = 0;
  const bool read = ReadNumber(text, bits, 16);
  value = std::bit_cast<float>(bits);
  return read;
}

bool Read(std::string_view text, std::vector<float>& values) {
  for (std::string_view part : absl::StrSplit(text, ',')) {
    if (!Read(part, values.emplace_back())) return false;
  }
  return true;
}

bool Read(std::string_view text, Dims& dims) {
  if (text.empty()) return true;
  for (std::string_view part : absl::StrSplit(text, 'x')) {
    int64_t dim = 0;
    if (dims.size() == kMaxRank || !Read(part, dim)) return false;
    dims.push_back(dim);
  }
  return true;
}

template <typename Enum>
  requires std::is_enum_v<Enum>
bool Read(std::string_view text, Enum& value) {
  const std::optional<Enum> found = FromName<Enum>(text);
  if (found) value = *found;
  return found.has_value();
}

bool Read(std::string_view text, Layout& layout) {
  for (const auto& [name, named] : kNamedLayouts) {
    if (text != name) continue;
    layout = named;
    return true;
  }
  if (absl::ConsumePrefix(&text, "@")) {
    Dims strides;
    const bool read = Read(text, strides);
    layout = Layout::Strided(strides);
    return read;
  }
  layout = Layout::Tag(text);
  return Blocking::Parse(text).ok();
}

bool Read(std::string_view text, Operand& operand) {
  operand.registered = absl::ConsumeSuffix(&text, ":registered");
  const Parts parts = absl::StrSplit(text, ':');
  TensorDesc& desc = operand.desc;
  return parts.size() >= 2 && parts.size() <= 3 && Read(parts[0], desc.type) &&
         Read(parts[1], desc.dims) &&
         (parts.size() == 2 || Read(parts[2], desc.layout));
}

bool Read(std::string_view text, PostOpDesc& post_op) {
  const Parts parts = absl::StrSplit(text, ':');
  return parts.size() <= 3 && Read(parts[0], post_op.algorithm) &&
         (parts.size() < 2 || Read(parts[1], post_op.alpha)) &&
         (parts.size() < 3 || Read(parts[2], post_op.beta));
}

// What is wrong with it, or null.
const char* ReadItem(std::string_view item, Signature& signature) {
  const Parts parts = absl::StrSplit(item, '=');
  if (parts.size() != 2) return "is not NAME=VALUE";
  if (parts[0] == "post_op") {
    return Read(parts[1], signature.post_ops.emplace_back())
               ? nullptr
               : "is not a post-op such as post_op=eltwise_clip:0:6";
  }
  if (const std::optional<Arg> arg = FromName<Arg>(parts[0])) {
    return Read(parts[1], signature.operands.emplace_back(Operand{.arg = *arg}))
               ? nullptr
               : "is not a tensor such as f32:1x3x8x8 or f32:1x3x8x8:acdb";
  }
  const char* fault = "names no tensor or attribute";
  ForEachField([&](Field, std::string_view name, auto member) {
    if (name != parts[0]) return;
    if (!IsDefault(signature, member)) {
      fault = "gives its attribute a second time";
    } else {
      fault = Read(parts[1], signature.*member)
                  ? nullptr
                  : "has a value that its attribute cannot take";
    }
  });
  return fault;
}

std::string Quoted(std::string_view text) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, 80)), "\"");
}

}  // namespace

std::string ToString(const TensorDesc& desc) {
  std::string text = absl::StrCat(Name(desc.type), ":", Format(desc.dims));
  if (desc.layout.kind() == Layout::Kind::kStrided) {
    absl::StrAppend(&text, ":@", Format(desc.layout.strides()));
  } else if (desc.layout.kind() == Layout::Kind::kTag) {
    absl::StrAppend(&text, ":", desc.layout.tag());
  }
  for (const auto& [name, named] : kNamedLayouts) {
    if (desc.layout == named) absl::StrAppend(&text, ":", name);
  }
  return text;
}

std::string ToString(const Signature& signature) {
  std::string text(Name(signature.kind));
  for (const Operand& operand : signature.operands) {
    absl::StrAppend(&text, " ", Name(operand.arg), "=", ToString(operand.desc),
                    operand.registered ? ":registered" : "");
  }
  ForEachField([&](Field, std::string_view name, auto member) {
    if (IsDefault(signature, member)) return;
    absl::StrAppend(&text, " ", name, "=", Format(signature.*member));
  });
  for (const PostOpDesc& post_op : signature.post_ops) {
    absl::StrAppend(&text, " post_op=", Name(post_op.algorithm));
    const std::string floats =
        absl::StrCat(":", Format(post_op.alpha), ":", Format(post_op.beta));
    absl::StrAppend(&text,
                    absl::StripSuffix(absl::StripSuffix(floats, ":0"), ":0"));
  }
  return text;
}

absl::StatusOr<Signature> ParseSignature(std::string_view text) {
  const Parts items =
      absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  if (items.empty()) return Invalid("signature: the text is empty");
  Signature signature;
  if (!Read(items[0], signature.kind)) {
    return Invalid("signature: ", Quoted(items[0]), " is not an op kind");
  }
  for (size_t i = 1; i < items.size(); ++i) {
    if (const char* fault = ReadItem(items[i], signature))
      return Invalid("signature: ", Quoted(items[i]), " ", fault);
  }
  return signature;
}

}  // namespace primcache
