#include "cli/log/logged_op.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "primcache/ops.h"

namespace primcache::cli {
namespace {

using Parts = std::vector<std::string_view>;

DataType ReadType(std::string_view name, Types types) {
  if (name == "undef") return DataType::kNone;
  if (types == Types::kNearest && (name.starts_with('f') || name == "bf16"))
    return DataType::kF32;
  if (const auto type = FromName<DataType>(name)) return *type;
  throw Unsupported(absl::StrCat("the data type ", name));
}

std::string_view At(const Parts& parts, size_t i, std::string_view otherwise) {
  return i < parts.size() ? parts[i] : otherwise;
}

}  // namespace

LoggedTensor LoggedTensor::Parse(std::string_view text, Types types) {
  LoggedTensor tensor;
  if (const size_t at = text.rfind("_mask"); at != std::string_view::npos) {
    tensor.mask = ReadInteger(text.substr(at + 5));
    text = text.substr(0, at);
  }
  Parts parts = absl::StrSplit(text, ':');
  // Before 3.6 an underscore joins the name and the type.
  const auto is_kind = [&](size_t i) { return At(parts, i, "").size() > 4; };
  if (const size_t joint = parts[0].rfind('_');
      joint != std::string_view::npos && is_kind(2)) {
    parts.insert(parts.begin() + 1, parts[0].substr(joint + 1));
    parts[0] = parts[0].substr(0, joint);
  }
  if (parts.size() < 5) throw Unsupported("a tensor cannot be read");
  tensor.name = parts[0];
  tensor.type = ReadType(parts[1], types);
  tensor.chosen = absl::StrContains(parts[2], 'a');
  if (parts[3] == "sparse") throw Unsupported("a sparse tensor");
  if (parts[3] == "blocked" && parts[4] != "*") tensor.tag = parts[4];
  if (const std::string_view strides = At(parts, 5, "");
      !strides.empty() && strides[0] != 'f') {
    tensor.strides = ReadShapes(strides)[0];
  }
  return tensor;
}

TensorDesc LoggedTensor::With(const Dims& dims) const {
  const bool blocked = std::ranges::any_of(tag, absl::ascii_isupper);
  if (!strides.empty() && !blocked)
    return {type, dims, Layout::Strided(strides)};
  return {type, dims, tag.empty() ? Layout() : Layout::Tag(tag)};
}

LoggedOp::LoggedOp(const VerboseLine& line, OpKind kind, Types types)
    : line_(line), types_(types) {
  op_.signature.kind = kind;
  for (std::string_view text :
       absl::StrSplit(line.tensors, ' ', absl::SkipEmpty())) {
    tensors_.push_back(LoggedTensor::Parse(text, types));
  }
}

const LoggedTensor* LoggedOp::Find(std::string_view name, int nth) const {
  const bool activation = name == "src" || name == "dst";
  for (const LoggedTensor& tensor : tensors_) {
    if (tensor.type == DataType::kNone) continue;
    if (tensor.name != name && !(activation && tensor.name == "data")) continue;
    if (nth-- == 0) return &tensor;
  }
  return nullptr;
}

const LoggedTensor& LoggedOp::Get(std::string_view name, int nth) const {
  if (const LoggedTensor* tensor = Find(name, nth)) return *tensor;
  throw Unsupported(absl::StrCat("the line has no ", name));
}

void LoggedOp::Add(Arg arg, const LoggedTensor& tensor, const Dims& dims) {
  op_.signature.operands.push_back({arg, tensor.With(dims)});
  op_.chosen.push_back(tensor.chosen);
}

void LoggedOp::AddIfLogged(Arg arg, std::string_view name, const Dims& dims) {
  if (const LoggedTensor* tensor = Find(name)) Add(arg, *tensor, dims);
}

void LoggedOp::AddPlain(Arg arg, DataType type, const Dims& dims) {
  op_.signature.operands.push_back({arg, {type, dims}});
  op_.chosen.push_back(false);
}

std::string_view LoggedOp::Auxiliary(std::string_view name) const {
  for (std::string_view item : absl::StrSplit(line_.auxiliary, ' ')) {
    if (absl::ConsumePrefix(&item, name) && absl::ConsumePrefix(&item, ":")) {
      return item;
    }
  }
  return {};
}

void LoggedOp::AddPostOp(std::string_view text) {
  const Parts parts = absl::StrSplit(text, ':');
  if (parts[0].starts_with("eltwise_")) {
    signature().post_ops.push_back(ReadEltwise(
        parts[0], ReadFloat(At(parts, 1, "0")), ReadFloat(At(parts, 2, "0"))));
    // Before 3.0, a scale could follow.
    if (const float scale = ReadFloat(At(parts, 3, "1")); scale != 1)
      signature().post_ops.push_back({Algorithm::kLinear, scale, 0});
    return;
  }
  PostOpDesc post_op = {ReadAlgorithm(parts[0])};
  if (post_op.algorithm == Algorithm::kAccumulate) {
    post_op.alpha = ReadFloat(At(parts, 1, "1"));
    if (At(parts, 2, "0") != "0") throw Unsupported("a sum with a zero point");
  } else if (parts[0].starts_with("binary_")) {
    LoggedTensor operand;
    operand.type = ReadType(At(parts, 1, "f32"), types_);
    operand.chosen = At(parts, 3, "") == "any";
    if (!operand.chosen) operand.tag = At(parts, 3, "");
    if (parts.size() > 4) operand.strides = ReadShapes(parts[4])[0];
    Add(Arg::kPostOp, operand,
        Masked(signature().Find(Arg::kDst)->dims,
               ReadInteger(At(parts, 2, "0"))));
  }
  signature().post_ops.push_back(post_op);
}

// "wei:3:f32:32x1": the tensor, a mask, a type and the size of a group.
void LoggedOp::AddQuantization(std::string_view text, bool scale) {
  const Parts parts = absl::StrSplit(text, ':');
  Arg target = Arg::kSrc;
  Arg arg = scale ? Arg::kSrcScale : Arg::kSrcZeroPoint;
  if (parts[0] == "wei") {
    target = Arg::kWeights;
    arg = scale ? Arg::kWeightsScale : Arg::kWeightsZeroPoint;
  } else if (parts[0] == "dst") {
    target = Arg::kDst;
    arg = scale ? Arg::kDstScale : Arg::kDstZeroPoint;
  }
  // These ops take none: it would only multiply their result.
  const OpKind kind = signature().kind;
  if (arg == Arg::kSrcScale &&
      (kind == OpKind::kSoftmax || kind == OpKind::kLayerNormalization ||
       kind == OpKind::kGroupNormalization))
    return;
  const TensorDesc* tensor = signature().Find(target);
  if (tensor == nullptr) throw Unsupported("a scale is for a missing tensor");
  Dims dims = Masked(tensor->dims, ReadInteger(At(parts, 1, "0")));
  if (const std::string_view last = At(parts, 3, "");
      absl::StrContains(last, 'x')) {
    const Dims group = ReadShapes(last)[0];
    for (int i = 1; i <= std::min(group.size(), dims.size()); ++i) {
      int64_t& dim = dims[dims.size() - i];
      dim = std::max<int64_t>(
          dim / std::max<int64_t>(group[group.size() - i], 1), 1);
    }
  }
  // Where a later line has the type, an earlier one may have the value.
  const std::string_view named = At(parts, 2, "");
  const DataType usual = scale ? DataType::kF32 : DataType::kS32;
  const DataType type = types_ == Types::kNearest && scale
                            ? usual
                            : FromName<DataType>(named).value_or(usual);
  if (!named.empty() && absl::ascii_isalpha(named[0]) && named != Name(type))
    op_.change =
        absl::StrCat(scale ? "a scale" : "a zero point", " of the type ", named,
                     " is run as ", Name(type));
  AddPlain(arg, type, dims);
  // A binary op takes a scale for both of its sources or for neither.
  if (signature().kind == OpKind::kBinary &&
      !absl::StrContains(line_.attributes,
                         parts[0] == "src1" ? "src0:" : "src1:")) {
    AddPlain(arg, type, dims);
  }
}

RebuiltOp LoggedOp::Finish() {
  for (std::string_view item :
       absl::StrSplit(line_.attributes, ' ', absl::SkipEmpty())) {
    const auto [name, value] = std::pair<std::string_view, std::string_view>(
        absl::StrSplit(item, absl::MaxSplits(':', 1)));
    if (name == "attr-post-ops") {
      for (std::string_view post_op : absl::StrSplit(value, '+')) {
        AddPostOp(post_op);
      }
    } else if (name == "attr-scales" || name == "attr-zero-points") {
      for (std::string_view parameter : absl::StrSplit(value, '+'))
        AddQuantization(parameter, name == "attr-scales");
    } else if (name == "attr-fpmath") {
      // Frameworks set this on every op, but only those with weights use it.
      if (Find("wei") == nullptr || signature().kind == OpKind::kPrelu)
        continue;
      signature().math = FromName<MathMode>(value.substr(0, value.find(':')))
                             .value_or(MathMode::kDefault);
    } else if (name != "attr-scratchpad" && name != "attr-deterministic" &&
               name != "attr-acc-mode" && name != "attr-oscale") {
      throw Unsupported(absl::StrCat("the attribute ", name));
    }
  }
  return std::move(op_);
}

Algorithm ReadAlgorithm(std::string_view name) {
  // These differ only in what a backward pass would read.
  name = absl::StripSuffix(name, "_use_dst_for_bwd");
  name = absl::StripSuffix(name, "_v2");
  if (const auto algorithm = FromName<Algorithm>(name)) return *algorithm;
  throw Unsupported(absl::StrCat("the algorithm ", name));
}

PostOpDesc ReadEltwise(std::string_view name, float alpha, float beta) {
  if (name == "eltwise_bounded_relu")
    return {Algorithm::kClip, 0, alpha != 0 ? alpha : 6};
  if (name == "eltwise_logsigmoid") return {Algorithm::kSoftRelu, -1, 0};
  if (name == "eltwise_gelu") return {Algorithm::kGeluTanh, 0, 0};
  const Algorithm algorithm = ReadAlgorithm(name);
  // These two had no parameters before 3.0.
  if ((algorithm == Algorithm::kSoftRelu ||
       algorithm == Algorithm::kHardSwish) &&
      alpha == 0 && beta == 0)
    return PostOp(algorithm).desc();
  return {algorithm, alpha, beta};
}

Dims Masked(Dims dims, int64_t mask) {
  for (int i = 0; i < dims.size(); ++i) {
    if ((mask >> i & 1) == 0) dims[i] = 1;
  }
  return dims;
}

}  // namespace primcache::cli
