#include "cli/log/problem.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace primcache::cli {
namespace {

// Small enough that no formula over these sizes overflows.
constexpr int64_t kMaxSize = (int64_t{1} << 31) - 1;

}  // namespace

int64_t ReadInteger(std::string_view text) {
  if (text == "*") throw Unsupported("the log hides a run-time size");
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  throw Unsupported("a size is not a number");
}

float ReadFloat(std::string_view text) {
  if (float value = 0; absl::SimpleAtof(text, &value)) return value;
  throw Unsupported("an attribute is not a number");
}

std::vector<Dims> ReadShapes(std::string_view text) {
  std::vector<Dims> shapes;
  for (std::string_view shape : absl::StrSplit(text, ':')) {
    Dims& dims = shapes.emplace_back();
    for (std::string_view dim : absl::StrSplit(shape, 'x')) {
      if (dims.size() == kMaxRank) {
        throw Unsupported(absl::StrCat("more than ", kMaxRank, " dims"));
      }
      dims.push_back(ReadInteger(dim));
    }
  }
  return shapes;
}

Dims MatmulResult(const Dims& src, const Dims& weights) {
  const int rank = src.size();
  if (rank < 2 || weights.size() != rank) {
    throw Unsupported("src and weights need the same rank, at least 2");
  }
  Dims dst = src;
  dst[rank - 1] = weights[rank - 1];
  for (int i = 0; i < rank - 2; ++i) {
    if (dst[i] == 1) dst[i] = weights[i];
  }
  return dst;
}

NamedSizes::NamedSizes(std::string_view text) {
  const auto take = [&](auto belongs) {
    const std::string_view part(text.begin(),
                                std::ranges::find_if_not(text, belongs));
    text.remove_prefix(part.size());
    return part;
  };
  while (take([](char c) { return c == '_'; }), !text.empty()) {
    const std::string name(take(absl::ascii_isalpha));
    const int64_t value = ReadInteger(
        take([](char c) { return absl::ascii_isdigit(c) || c == '-'; }));
    if (value > kMaxSize || value < -kMaxSize) {
      throw Unsupported(absl::StrCat("a size is above ", kMaxSize));
    }
    if (name.empty()) throw Unsupported("a size has no name");
    sizes_[name] = value;
  }
}

int64_t NamedSizes::Get(std::string_view name) const {
  if (!Has(name)) throw Unsupported(absl::StrCat("the problem has no ", name));
  return sizes_.find(name)->second;
}

int64_t NamedSizes::Get(std::string_view name, int64_t otherwise) const {
  return Has(name) ? Get(name) : otherwise;
}

std::string NamedSizes::Axes() const {
  std::string axes;
  for (char axis : {'d', 'h', 'w'}) {
    if (Has(std::string{'i', axis})) axes.push_back(axis);
  }
  return axes;
}

Dims NamedSizes::Along(char prefix, Dims head) const {
  for (char axis : Axes()) head.push_back(Get(std::string{prefix, axis}));
  return head;
}

void NamedSizes::SetWindow(Signature& op) const {
  for (char axis : Axes()) {
    const auto size = [&](char prefix) {
      return Get(std::string{prefix, axis});
    };
    const int64_t stride = size('s');
    const int64_t dilation = Get(std::string{'d', axis}, 0) + 1;
    const int64_t begin = size('p');
    const int64_t reach = (size('k') - 1) * dilation + 1;
    const bool transposed = op.kind == OpKind::kDeconvolution;
    const int64_t least = (size(transposed ? 'i' : 'o') - 1) * stride + reach -
                          size(transposed ? 'o' : 'i') - begin;
    op.strides.push_back(stride);
    op.dilations.push_back(dilation);
    op.pad_begin.push_back(begin);
    // Any padding less than a stride above `least` gives the same output.
    const bool symmetric =
        !transposed && begin >= least && begin - least < stride;
    op.pad_end.push_back(symmetric ? begin : least);
  }
}

std::vector<Dims> NamedSizes::ConvolutionShapes() const {
  const int64_t groups = Get("g", 1);
  if (groups < 1) throw Unsupported("the number of groups is not positive");
  const Dims channels =
      groups > 1 ? Dims{groups, Get("oc") / groups, Get("ic") / groups}
                 : Dims{Get("oc"), Get("ic")};
  return {Along('i', {Get("mb"), Get("ic")}), Along('k', channels),
          Along('o', {Get("mb"), Get("oc")})};
}

}  // namespace primcache::cli
