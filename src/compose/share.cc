#include "compose/share.h"

#include <algorithm>
#include <utility>

#include "compose/any_sizes.h"
#include "compose/planner.h"
#include "compose/row_blocks.h"
#include "compose/row_loops.h"
#include "compose/row_ranges.h"
#include "compose/split.h"
#include "ops/check.h"

namespace primcache::ops {
namespace {

using enum OpKind;

// Of the time of a GEMM, over a kernel made for the shape. It is 0 to 60%.
constexpr double kGemmLoss = 0.2;
// Of any plan's, for finding its pieces.
constexpr double kLeastLoss = 0.02;

// False if the part is no such product.
absl::StatusOr<bool> AddAnySizes(const Part& part, const Target& target,
                                 Verifier& verifier, Sharing purpose,
                                 SharedPlan& plan) {
  std::optional<AnySizes> any = AnySizes::Of(part.op);
  if (!any) return false;
  ASSIGN_OR_RETURN(
      const bool right,
      verifier.Approves(part.op, target, "a matmul of any sizes",
                        AnySizes::CompileFor,
                        /*may_try=*/purpose != Sharing::kToDescribe));
  if (!right) return false;
  SharedPlan::Step step = {plan.Add(PieceKey(any->pattern, target.bits())),
                           {part.places.begin(), part.places.end()}};
  step.arguments = std::move(any->arguments);
  plan.loops.emplace_back().steps.push_back(std::move(step));
  plan.loss = std::max(plan.loss, kGemmLoss);
  return true;
}

// False unless it is a bare f32 softmax over dense rows, which needs no padding
// on our own loops.
bool AddSoftmax(const Part& part, const Target& target, SharedPlan& plan) {
  const Signature& op = part.op;
  const TensorDesc& src = op.operands[0].desc;
  if (op.algorithm != Algorithm::kSoftmax || !op.post_ops.empty() ||
      op.operands.size() != 2 || op.operands[1].desc != src ||
      src != TensorDesc{DataType::kF32, src.dims} ||
      op.axis != src.dims.size() - 1 || target.engine->asynchronous())
    return false;
  const int64_t width = src.dims[src.dims.size() - 1];
  const RowRanges ranges(ElementCount(src.dims) / width, width, target);
  plan.loops.emplace_back().steps.push_back(
      {.places = {part.places.begin(), part.places.end()},
       .host = [=](const HostCall& call) {
         return ranges.Run(call, [&](int64_t first, int64_t end) {
           SoftmaxRows(call.at<float>(0) + first * width, end - first, width,
                       call.at<float>(1) + first * width);
         });
       }});
  return true;
}

absl::Status AddPart(const Part& part, const Target& target, Verifier& verifier,
                     Sharing purpose, SharedPlan& plan) {
  const OpKind kind = part.op.kind;
  const bool whole_set = purpose == Sharing::kToWarm;
  ASSIGN_OR_RETURN(const bool added,
                   AddAnySizes(part, target, verifier, purpose, plan));
  if (added || AddSoftmax(part, target, plan)) return absl::OkStatus();
  if (target.engine->alignment() > 1)
    return Invalid("its blocks would not be aligned as an XPU needs");
  if (EnumSet{kMatmul, kInnerProduct, kSoftmax, kLayerNormalization, kEltwise,
              kBinary, kReorder, kSum}
          .contains(kind))
    return AddRowBlocks(part, target, whole_set, plan);
  if (kind != kConvolution && kind != kPooling)
    return Invalid("no ", Name(kind), " is shared");
  return AddImageBlocks(part, target, whole_set, plan);
}

// The whole op, or else a GEMM and then the post-ops that have operands.
Recipe PartsOf(const Signature& op) {
  if (op.kind == kMatmul && op.Find(Arg::kPostOp) != nullptr) {
    const auto kept =
        std::ranges::find_if(op.post_ops, IsBinary, &PostOpDesc::algorithm) -
        op.post_ops.begin();
    std::optional<Recipe> split = Split(op, static_cast<int>(kept));
    if (split && AnySizes::Of(split->parts[0].op)) return *std::move(split);
  }
  return {.parts = {{op, OwnPlaces(op)}}};
}

}  // namespace

absl::StatusOr<SharedPlan> Share(const Signature& op, const Target& target,
                                 Verifier& verifier, Sharing purpose) {
  if (ElementCount(op.Find(Arg::kSrc)->dims) == 0 ||
      ElementCount(op.Find(Arg::kDst)->dims) == 0)
    return Invalid("it is empty");
  const Recipe recipe = PartsOf(op);
  SharedPlan plan;
  plan.scratchpad_bytes = recipe.scratchpad_bytes;
  plan.loss = kLeastLoss;
  for (const Part& part : recipe.parts)
    RETURN_IF_ERROR(AddPart(part, target, verifier, purpose, plan));
  const auto copies = [](const SharedPlan::Loop& loop) {
    return loop.steps.size() > 1;
  };
  if (target.engine->asynchronous() && std::ranges::any_of(plan.loops, copies))
    return Invalid("it needs padding, which is done in host memory only");
  return plan;
}

absl::StatusOr<Plan> CompilePiece(std::span<const uint64_t> key,
                                  const Target& target, Verifier& verifier) {
  const Signature piece = Key::Decode(key);
  absl::StatusOr<Plan> plan;
  if (ElementCount(piece.Find(Arg::kDst)->dims) == 0) {
    plan = AnySizes::Compile(piece, target);
  } else {
    ASSIGN_OR_RETURN(const Canonical canonical, Canonicalize(piece));
    plan = CompileExact(canonical.signature, target, verifier);
  }
  if (plan.ok()) plan->is_piece = true;
  return plan;
}

}  // namespace primcache::ops
