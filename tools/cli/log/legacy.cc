#include "cli/log/legacy.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/log/problem.h"

namespace primcache::cli {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

// "nChw8c" as "aBcd8b". Empty for one that names no order, such as "blocked".
std::string LetteredTag(std::string_view named) {
  std::string order;
  for (char dim : std::string_view("tgonicdhwx")) {
    if (absl::StrContainsIgnoreCase(named, dim)) order += dim;
  }
  std::string tag;
  for (char c : named) {
    const size_t index = order.find(absl::ascii_tolower(c));
    if (index == std::string::npos && !absl::ascii_isdigit(c)) return "";
    tag +=
        absl::ascii_isdigit(c)
            ? c
            : static_cast<char>((absl::ascii_isupper(c) ? 'A' : 'a') + index);
  }
  return tag;
}

// 0.x writes "fsrc:nchw", which hides the type, or "in:f32_nchw". Its blocked
// layouts were nearly always its own choice.
std::string Tensors(std::string_view text) {
  std::vector<std::string> tensors;
  for (std::string_view item : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    auto [name, layout] = Pair(absl::StrSplit(item, absl::MaxSplits(':', 1)));
    std::string_view type = layout == "undef" ? "undef" : "f32";
    const bool typed = name == "in" || name == "out";
    if (typed)
      std::tie(type, layout) =
          Pair(absl::StrSplit(layout, absl::MaxSplits('_', 1)));
    tensors.push_back(absl::StrCat(
        typed ? (name == "in" ? "src" : "dst") : absl::StripPrefix(name, "f"),
        ":", type, typed ? "::blocked:" : ":a:blocked:", LetteredTag(layout),
        "::f0"));
  }
  return absl::StrJoin(tensors, " ");
}

// "scratchpad_mode:user;post_ops:'sum;eltwise_relu;';". The scales and zero
// points of those days have no modern equal, and are left out.
std::string Attributes(std::string_view text) {
  constexpr std::string_view kStart = "post_ops:'";
  const size_t start = text.find(kStart);
  if (start == std::string_view::npos) return "";
  text.remove_prefix(start + kStart.size());
  return "attr-post-ops:" +
         absl::StrJoin(absl::StrSplit(text.substr(0, text.find('\'')), ';',
                                      absl::SkipEmpty()),
                       "+");
}

// A gemm_api line gives its row strides, alpha and beta as attributes. The
// strides become auxiliary, and alpha a post-op.
void RespellGemm(std::string_view text, std::string& attributes,
                 std::string& auxiliary) {
  std::vector<std::string> post_ops;
  for (std::string_view item : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    const std::string_view value = item.substr(item.rfind(':') + 1);
    if (item.starts_with("ld")) {
      absl::StrAppend(&auxiliary, item, " ");
    } else {
      post_ops.push_back(absl::StrCat(
          item.starts_with("attr-post-ops") ? "sum:" : "eltwise_linear:",
          value));
    }
  }
  if (!post_ops.empty())
    attributes = "attr-post-ops:" + absl::StrJoin(post_ops, "+");
}

// A normalization's flags were a number.
std::string Auxiliary(std::string_view text) {
  unsigned flags = 0;
  if (std::string_view rest = text;
      !absl::ConsumePrefix(&rest, "flags:") || !absl::SimpleAtoi(rest, &flags))
    return std::string(text);
  return absl::StrCat("flags:", (flags & 1) != 0 ? "G" : "",
                      (flags & 2) != 0 ? "S" : "", (flags & 4) != 0 ? "R" : "");
}

std::string Problem(std::string_view kind, std::string_view text) {
  // The shape of dst followed, after a space.
  if (kind == "binary") return std::string(text.substr(0, text.find(' ')));
  if (text.empty() || !absl::ascii_isalpha(text[0])) return std::string(text);
  if (kind == "eltwise" || kind == "softmax") {
    const NamedSizes sizes(text);
    return absl::StrJoin(sizes.Along('i', {sizes.Get("mb"), sizes.Get("ic")}),
                         "x");
  }
  if (kind != "matmul") return std::string(text);
  const NamedSizes sizes(text);
  const std::string batch =
      sizes.Has("b") ? absl::StrCat(sizes.Get("b"), "x") : "";
  return absl::StrCat(batch, sizes.Get("m"), "x", sizes.Get("k"), ":", batch,
                      sizes.Get("k"), "x", sizes.Get("n"));
}

}  // namespace

ModernLine::ModernLine(const VerboseLine& line) : VerboseLine(line) {
  if (kind == "gemm_api") {
    RespellGemm(attributes, attributes_, auxiliary_);
    attributes = attributes_;
    auxiliary = auxiliary_;
    return;
  }
  const bool oldest =
      !signature.starts_with("cpu") && !signature.starts_with("gpu");
  if (oldest) tensors = tensors_ = Tensors(tensors);
  if (!absl::StrContains(attributes, "attr-"))
    attributes = attributes_ = Attributes(attributes);
  auxiliary = auxiliary_ = oldest && kind == "softmax" && auxiliary.empty()
                               ? "axis:1"
                               : Auxiliary(auxiliary);
  problem = problem_ = Problem(kind, problem);
}

}  // namespace primcache::cli
