#include "compose/split.h"

#include <algorithm>
#include <utility>

#include "ops/check.h"

namespace primcache::ops {
namespace {

// Whether it is a product's bias, or a scale with one value for each row of
// dst.
bool CanFollow(const Signature& op, const Operand& operand) {
  const Dims& dims = operand.desc.dims;
  if (operand.arg == Arg::kBias)
    return op.kind == OpKind::kMatmul || op.kind == OpKind::kInnerProduct;
  return op.kind == OpKind::kMatmul && operand.arg == Arg::kSrcScale &&
         dims.size() > 1 && dims[dims.size() - 1] == 1;
}

}  // namespace

std::optional<Recipe> Split(const Signature& op, int kept, DataType type) {
  const std::vector<Operand>& operands = op.operands;
  const bool bare = kept == kNotEvenTheBias;
  if (op.Find(Arg::kDstState) != nullptr ||
      (bare && std::ranges::none_of(operands, [&](const Operand& each) {
         return CanFollow(op, each);
       })))
    return std::nullopt;
  const auto rest = op.post_ops.begin() + std::max(kept, 0);
  const auto is_sum = [](const PostOpDesc& step) {
    return step.algorithm == Algorithm::kAccumulate;
  };
  const int dst_index = static_cast<int>(
      std::ranges::find(operands, Arg::kDst, &Operand::arg) - operands.begin());
  const TensorDesc& dst = operands[dst_index].desc;
  const bool quantized = op.Find(Arg::kDstScale) != nullptr ||
                         op.Find(Arg::kDstZeroPoint) != nullptr;
  const bool has_gaps = dst.layout.kind() == Layout::Kind::kStrided;
  // The result passes through dst itself, unless that cannot hold it or is
  // still needed.
  const bool in_dst = dst.type == type && !quantized && !has_gaps &&
                      std::none_of(rest, op.post_ops.end(), is_sum);
  if ((!in_dst && std::any_of(op.post_ops.begin(), rest, is_sum)) ||
      (rest == op.post_ops.end() && !bare && !quantized && dst.type == type))
    return std::nullopt;

  Recipe recipe;
  const TensorDesc result = {type, dst.dims, has_gaps ? Layout() : dst.layout};
  const Place place =
      in_dst ? Place{dst_index} : recipe.Reserve(SpanBytes(result));
  Part head = {op, {}};
  head.op.operands.clear();
  head.op.post_ops.assign(op.post_ops.begin(), rest);
  Part last = {{.kind = OpKind::kReorder, .operands = {{Arg::kSrc, result}}},
               {place}};
  // The operands of the steps that follow the head, in order.
  std::vector<int> later;
  std::vector<PostOpDesc> steps;
  auto binaries = std::count_if(
      op.post_ops.begin(), rest,
      [](const PostOpDesc& step) { return IsBinary(step.algorithm); });
  for (int i = 0; i < std::ssize(operands); ++i) {
    const Operand& operand = operands[i];
    const Arg arg = operand.arg;
    if (arg == Arg::kDst || arg == Arg::kDstScale ||
        arg == Arg::kDstZeroPoint) {
      last.op.operands.push_back(operand);
      last.places.push_back({i});
      if (arg != Arg::kDst) continue;
      head.op.operands.push_back({arg, result});
      head.places.push_back(place);
    } else if (arg == Arg::kPostOp && binaries-- <= 0) {
      later.push_back(i);
    } else if (bare && CanFollow(op, operand)) {
      // The scale comes after the bias among the operands, and applies before
      // it.
      later.insert(later.begin(), i);
      steps.insert(steps.begin(),
                   {arg == Arg::kBias ? Algorithm::kAdd : Algorithm::kMul});
    } else {
      head.op.operands.push_back(operand);
      head.places.push_back({i});
    }
  }
  recipe.parts.push_back(std::move(head));
  steps.insert(steps.end(), rest, op.post_ops.end());
  // The copy to dst can do the last addition.
  if (!steps.empty() && is_sum(steps.back()) && dst.type == type &&
      !quantized) {
    last.op.post_ops = {steps.back()};
    steps.pop_back();
  }
  auto operand = later.begin();
  for (const PostOpDesc& step : steps) {
    Part part = {{.kind = OpKind::kEltwise, .operands = {{Arg::kSrc, result}}},
                 {place}};
    if (IsEltwise(step.algorithm)) {
      part.op.algorithm = step.algorithm;
      part.op.alpha = step.alpha;
      part.op.beta = step.beta;
    } else if (is_sum(step)) {
      part.op = {.kind = OpKind::kReorder,
                 .operands = {{Arg::kSrc, dst}},
                 .post_ops = {{step.algorithm, 1}}};
      part.places = {{dst_index}};
      if (step.alpha != 1) {
        part.op = {.kind = OpKind::kSum,
                   .operands = {{Arg::kSrc, result}, {Arg::kSrc, dst}},
                   .scales = {1, step.alpha}};
        part.places = {place, {dst_index}};
      }
    } else {
      part.op.kind = OpKind::kBinary;
      part.op.algorithm = step.algorithm;
      part.op.operands.push_back({Arg::kSrc, operands[*operand].desc});
      part.places.push_back({*operand++});
    }
    part.op.operands.push_back({Arg::kDst, result});
    part.places.push_back(place);
    recipe.parts.push_back(std::move(part));
  }
  if (!in_dst) recipe.parts.push_back(std::move(last));
  return recipe;
}

}  // namespace primcache::ops
