#include "compose/planner.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/match.h"
#include "compose/attention.h"
#include "compose/dynamic_int8.h"
#include "compose/linear.h"
#include "compose/split.h"
#include "ops/check.h"
#include "ops/family.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

// The kernels that are not generated for the op apply post-ops one element at a
// time.
bool MayBeSlow(std::string_view implementation) {
  return IsReference(implementation) ||
         absl::StrContains(implementation, "gemm:") ||
         absl::StrContains(implementation, "gemm_") ||
         (!absl::StrContains(implementation, "jit") &&
          !absl::StrContains(implementation, "brg"));
}

// 2 for a generated kernel, 1 for a general one, and 0 for the reference or
// none.
int SpeedOf(const absl::StatusOr<Choice>& choice) {
  if (!choice.ok() || IsReference(choice->implementation())) return 0;
  return MayBeSlow(choice->implementation()) ? 1 : 2;
}

std::optional<Recipe> FastSteps(const Signature& op,
                                const absl::StatusOr<Choice>& whole,
                                const Target& target,
                                const Verifier& verifier) {
  // The general kernels have generated code for functions, but not for
  // operands.
  const bool general_is_slow = op.Find(Arg::kPostOp) != nullptr;
  const int speed = SpeedOf(whole);
  const DataType src = op.Find(Arg::kSrc)->type;
  const DataType dst = op.Find(Arg::kDst)->type;
  std::optional<Recipe> best;
  int best_speed = speed;
  for (int kept = static_cast<int>(op.post_ops.size());
       kept >= kNotEvenTheBias && best_speed < 2; --kept) {
    for (DataType type : {DataType::kF32, dst}) {
      // A result is rounded early only to a type that it comes in and goes out
      // in.
      if (type != DataType::kF32 && (BitWidth(dst) != 16 || src != dst))
        continue;
      std::optional<Recipe> recipe = Split(op, kept, type);
      if (!recipe) continue;
      const Signature& head = recipe->parts[0].op;
      const absl::StatusOr<Canonical> canonical = Canonicalize(head);
      if (!canonical.ok()) continue;
      const int head_speed =
          SpeedOf(verifier.ChooseUntried(canonical->signature, target));
      const bool sheds_operands = general_is_slow && !best && speed == 1 &&
                                  head.Find(Arg::kPostOp) == nullptr;
      if (head_speed > best_speed || (head_speed == 1 && sheds_operands)) {
        best = std::move(recipe);
        best_speed = head_speed;
      }
      if (dst == DataType::kF32) break;
    }
  }
  return best;
}

// For an op whose generated kernel takes its post-ops, but gains nothing by it.
std::optional<Recipe> WithoutPostOps(const Signature& op,
                                     const Target& target) {
  // Below this a step's own cost outweighs the gain. Above the other, the
  // result leaves a core's cache between the steps.
  constexpr int64_t kLeastElements = 4096;
  constexpr int64_t kMostElements = 1 << 18;
  const TensorDesc& dst = *op.Find(Arg::kDst);
  const int64_t elements = ElementCount(dst.dims);
  if (op.post_ops.empty() || !FamilyOf(op.kind)->fuses_poorly ||
      target.engine->kind() != DeviceKind::kCpu || dst.type != DataType::kF32 ||
      elements < kLeastElements || elements > kMostElements * target.threads)
    return std::nullopt;
  const auto is_one_instruction = [](const PostOpDesc& step) {
    return EnumSet{Algorithm::kRelu, Algorithm::kLinear, Algorithm::kClip}
        .contains(step.algorithm);
  };
  const auto rest = std::ranges::find_if_not(op.post_ops, is_one_instruction);
  if (rest == op.post_ops.end()) return std::nullopt;
  return Split(op, static_cast<int>(rest - op.post_ops.begin()));
}

// A kernel for the whole op, or else its parts.
absl::StatusOr<std::variant<Choice, Recipe>> Decide(const Signature& op,
                                                    const Target& target,
                                                    const Verifier& verifier) {
  if (ElementCount(op.Find(Arg::kDst)->dims) == 0) return Choice{};
  if (op.kind == OpKind::kAttention)
    return Recipe{.parts = {{{}, OwnPlaces(op), AttentionStep(op, target)}}};
  if (op.algorithm == Algorithm::kDynamicInt8) {
    std::optional<Recipe> steps = Split(op, 0);
    return steps ? *std::move(steps) : DynamicInt8(op, target, verifier);
  }
  const bool open = !CheckLayoutsAreChosen(op).ok();
  if (std::optional<Recipe> cheaper = CheaperLinear(op, target, verifier))
    return *std::move(cheaper);
  absl::StatusOr<Choice> whole = verifier.ChooseUntried(op, target);
  const bool slow = whole.ok()
                        ? !whole->empty() && MayBeSlow(whole->implementation())
                        : absl::IsUnimplemented(whole.status());
  // A reorder is the last step of a split, so it is never split itself.
  if (slow && !open && op.kind != OpKind::kReorder) {
    if (std::optional<Recipe> steps = FastSteps(op, whole, target, verifier))
      return *std::move(steps);
  }
  RETURN_IF_ERROR(whole.status());
  if (auto steps = open ? std::nullopt : WithoutPostOps(op, target))
    return *std::move(steps);
  return *std::move(whole);
}

// Adds the steps of `part` to `plan`. Tensors that pass between parts start at
// `base` in the scratchpad.
void Append(const Plan& part, std::span<const Place> places, size_t base,
            const std::shared_ptr<const Packing>& packing, Plan& plan) {
  using Source = Plan::Memory::Source;
  const auto first = static_cast<int>(plan.memories.size());
  for (Plan::Memory memory : part.memories) {
    if (memory.source == Source::kOperand || memory.source == Source::kPacked) {
      const Place& place = places[memory.operand];
      const bool passed = place.operand == Place::kScratchpad;
      memory.operand = std::max(place.operand, 0);
      memory.offset += place.offset + (passed ? base : 0);
      if (passed) memory.source = Source::kScratchpad;
      if (!passed && packing != nullptr &&
          plan.signature.operands[place.operand].registered) {
        memory.source = Source::kPacked;
        memory.packing = packing;
      }
    }
    plan.memories.push_back(std::move(memory));
  }
  for (Plan::Step step : part.steps) {
    for (auto& [id, memory] : step.arguments) memory += first;
    plan.steps.push_back(std::move(step));
  }
  absl::StrAppend(&plan.implementation,
                  plan.implementation.empty() ? "" : " then ",
                  part.implementation);
  plan.form += part.form;
  plan.bytes += part.bytes;
  plan.shares_kernels |= part.shares_kernels;
  plan.trial_time += part.trial_time;
  plan.tensor_bytes = std::max(plan.tensor_bytes, part.tensor_bytes);
  plan.faulted_bytes += part.faulted_bytes;
}

absl::StatusOr<Plan> CompilePart(const Part& part, const Target& target,
                                 Verifier& verifier) {
  if (part.host) return PlanHostStep(*part.host, part.places.size(), target);
  // A part's operands are in their canonical order already.
  ASSIGN_OR_RETURN(const Canonical canonical, Canonicalize(part.op));
  return CompileExact(canonical.signature, target, verifier);
}

absl::StatusOr<Plan> CompileSteps(const Signature& op, const Target& target,
                                  Verifier& verifier) {
  ASSIGN_OR_RETURN(auto decision, Decide(op, target, verifier));
  if (Choice* whole = std::get_if<Choice>(&decision))
    return verifier.Compile(op, target, NoKernel, std::move(*whole));
  const Recipe& recipe = std::get<Recipe>(decision);
  std::vector<Plan> parts;
  size_t base = 0;
  for (const Part& part : recipe.parts) {
    ASSIGN_OR_RETURN(parts.emplace_back(), CompilePart(part, target, verifier));
    base = std::max(base, (parts.back().scratchpad_bytes + 63) / 64 * 64);
  }
  Plan plan;
  plan.target = target;
  plan.signature = op;
  plan.scratchpad_bytes = base + recipe.scratchpad_bytes;
  const std::shared_ptr<const Packing> packing =
      recipe.packed ? Packing::Of(Native(recipe.packed->first),
                                  Native(recipe.packed->second), *target.engine)
                    : nullptr;
  for (size_t i = 0; i < parts.size(); ++i)
    Append(parts[i], recipe.parts[i].places, base, packing, plan);
  return plan;
}

}  // namespace

absl::StatusOr<Plan> CompileExact(const Signature& op, const Target& target,
                                  Verifier& verifier) {
  ASSIGN_OR_RETURN(Plan plan, CompileSteps(op, target, verifier));
  if (op.kind != OpKind::kAttention || plan.steps.empty()) return plan;
  // GEMM is called directly, so it is tried here.
  const auto make = [&](const Signature& tried, const Target& on) {
    return CompileSteps(tried, on, verifier);
  };
  ASSIGN_OR_RETURN(const bool right,
                   verifier.Approves(op, target, plan.implementation, make,
                                     /*may_try=*/true));
  if (right) return plan;
  return absl::UnimplementedError(
      "oneDNN's GEMM gives wrong results for these tensors on this CPU");
}

absl::StatusOr<std::vector<Choice>> ChooseExact(const Signature& op,
                                                const Target& target,
                                                const Verifier& verifier) {
  ASSIGN_OR_RETURN(auto decision, Decide(op, target, verifier));
  if (Choice* whole = std::get_if<Choice>(&decision))
    return std::vector{std::move(*whole)};
  std::vector<Choice> choices;
  for (const Part& part : std::get<Recipe>(decision).parts) {
    if (part.host) {
      RETURN_IF_ERROR(PlanHostStep(*part.host, 0, target).status());
      choices.emplace_back().name = part.host->name;
      continue;
    }
    ASSIGN_OR_RETURN(const Canonical canonical, Canonicalize(part.op));
    ASSIGN_OR_RETURN(const std::vector<Choice> more,
                     ChooseExact(canonical.signature, target, verifier));
    choices.insert(choices.end(), more.begin(), more.end());
  }
  return choices;
}

}  // namespace primcache::ops
