#include "tiling/views.h"

#include <algorithm>
#include <bit>

#include "kernels/rows.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "ops/window.h"
#include "signature/layout.h"

namespace primcache::tiling {

bool IsReadable(const TensorDesc& desc) {
  if (BitWidth(desc.type) < 8) return false;
  if (!IsBlocked(desc)) return true;
  const std::vector<Blocking::Block> blocks = BlockingOf(desc).blocks;
  return blocks.size() == 1 && blocks[0].dim == 1 && 16 % blocks[0].size == 0 &&
         desc.dims[1] % blocks[0].size == 0;
}

View::View(const TensorDesc& desc, const Place& start)
    : place(start), type(desc.type) {
  Dims steps;
  if (IsBlocked(desc)) {
    Blocking blocking = BlockingOf(desc);
    run = std::exchange(blocking.blocks, {})[0].size;
    TensorDesc outer = {type, desc.dims, Layout::Tag(blocking.Tag())};
    outer.dims[1] /= run;
    steps = StridesOf(outer);
  } else {
    steps = StridesOf(desc);
  }
  for (int dim = 0; dim < steps.size(); ++dim)
    strides[dim] = desc.dims[dim] > 1 ? steps[dim] * run : 0;
}

View::View(const Signature& op, Arg arg, int nth)
    : View(op.operands[PlaceOf(op, arg, nth).index].desc,
           PlaceOf(op, arg, nth)) {}

View View::Along(int dim) const {
  View turned = *this;
  turned.strides = {};
  turned.strides[dim] = std::ranges::max(strides);
  return turned;
}

Chain& Chain::Add(Algorithm algorithm, float alpha, float beta) {
  if (algorithm != Algorithm::kLinear || alpha != 1 || beta != 0)
    links.push_back({algorithm, alpha, beta});
  return *this;
}

Chain& Chain::Add(Algorithm algorithm, const View& operand, float alpha) {
  links.push_back({algorithm, alpha, 0, static_cast<int>(operands.size())});
  operands.push_back(operand);
  return *this;
}

Chain& Chain::Finish(const Signature& op) {
  int binaries = 0;
  for (const auto& [algorithm, alpha, beta] : op.post_ops) {
    if (algorithm == Algorithm::kAccumulate)
      Add(algorithm, View(op, Arg::kDst), alpha);
    else if (ops::IsBinary(algorithm))
      Add(algorithm, View(op, Arg::kPostOp, binaries++));
    else
      Add(algorithm, alpha, beta);
  }
  if (op.Find(Arg::kDstScale) != nullptr)
    Add(Algorithm::kDiv, View(op, Arg::kDstScale));
  if (op.Find(Arg::kDstZeroPoint) != nullptr)
    Add(Algorithm::kAdd, View(op, Arg::kDstZeroPoint));
  return *this;
}

kernels::Bounds Chain::TakeBounds() {
  if (links.empty() || links[0].operand >= 0) return {};
  const auto [algorithm, alpha, beta, operand] = links[0];
  if (algorithm != Algorithm::kClip &&
      (algorithm != Algorithm::kRelu || alpha != 0))
    return {};
  links.erase(links.begin());
  return {alpha, algorithm == Algorithm::kClip ? beta : INFINITY};
}

int Chain::TakeAddend(const View& dst) {
  if (links.empty() || links[0].algorithm != Algorithm::kAdd) return -1;
  const int index = links[0].operand;
  const View& operand = operands[index];
  if (operand.type != dst.type || operand.strides != dst.strides ||
      operand.run != dst.run)
    return -1;
  links.erase(links.begin());
  return index;
}

absl::Status CheckReadable(const Request& request) {
  if (!request.target.is_cpu()) return Invalid("only a CPU has shared plans");
  const bool multiplies = ops::FamilyOf(request.op.kind)->compute_bound;
  for (const auto& [arg, desc, registered] : request.op.operands) {
    const bool of_weights =
        ops::IsWeights(arg) || ops::QuantizedArg(arg) == Arg::kWeights;
    if (!(multiplies && of_weights) && !IsReadable(desc))
      return Invalid(
          "it has a 4-bit tensor, or blocks other than full ones of channels");
  }
  return absl::OkStatus();
}

std::vector<View> ViewsOf(std::initializer_list<View> first,
                          const Chain& chain) {
  std::vector<View> views = first;
  views.insert(views.end(), chain.operands.begin(), chain.operands.end());
  return views;
}

Places PlacesOf(std::span<const View> views) {
  Places places;
  for (const View& view : views) places.push_back(view.place);
  return places;
}

}  // namespace primcache::tiling
