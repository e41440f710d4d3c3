#include "ops/choice.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "device/guard.h"
#include "ops/check.h"
#include "ops/family.h"

namespace primcache::ops {
namespace {

// In the order in which they are tried.
enum class Staging {
  kNone,
  kWeights,  // To the layout that the kernel likes best.
  kAll,      // Likewise src and dst.
  kPlain,    // Everything, to the plain layout.
};

// The layout that `operand` is copied to, if it is.
std::optional<Layout> StagedLayout(const Signature& op, const Operand& operand,
                                   Staging staging) {
  const Layout::Kind kind = operand.desc.layout.kind();
  if (kind == Layout::Kind::kAny || op.kind == OpKind::kReorder) {
    return std::nullopt;
  }
  const bool weights = operand.arg == Arg::kWeights;
  const bool activation = operand.arg == Arg::kSrc || operand.arg == Arg::kDst;
  if ((staging == Staging::kWeights && weights) ||
      (staging == Staging::kAll && (weights || activation))) {
    return Layout::Any();
  }
  // oneDNN judges density by size, so it can take such a tensor for dense.
  if (OverlapsItself(operand.desc)) return Layout();
  if (staging >= Staging::kAll && kind != Layout::Kind::kPlain) return Layout();
  return std::nullopt;
}

absl::StatusOr<Choice> Try(const Signature& signature,
                           const dnnl::engine& engine, MathMode math,
                           Staging staging) {
  Choice choice;
  Signature staged = signature;
  for (Operand& operand : staged.operands) {
    const std::optional<Layout> layout = StagedLayout(staged, operand, staging);
    if (layout) operand.desc.layout = *layout;
    choice.staged.push_back(layout.has_value());
  }
  return device::Guard([&]() -> absl::StatusOr<Choice> {
    Builder builder(staged, engine, math);
    choice.descriptor = FamilyOf(staged.kind)->describe(staged, builder);
    choice.bound = builder.bound();
    return std::move(choice);
  });
}

absl::Status NoKernel(const Signature& signature, const dnnl::engine& engine,
                      const absl::Status& cause) {
  if (!absl::IsUnimplemented(cause) && !absl::IsInvalidArgument(cause)) {
    return cause;
  }
  const bool cpu = engine.get_kind() == dnnl::engine::kind::cpu;
  std::string message = absl::StrCat(
      "oneDNN has no kernel on this ", cpu ? "CPU" : "device",
      " for these types and attributes (", ToString(signature), ")");
  for (const Operand& operand : signature.operands) {
    if (BitWidth(operand.desc.type) != 16) continue;
    absl::StrAppend(&message, "; ", Name(operand.desc.type),
                    " needs hardware support, so reorder to f32 first");
    return absl::UnimplementedError(message);
  }
  return absl::UnimplementedError(absl::StrCat(message, "; ", cause.message()));
}

}  // namespace

bool Choice::copies() const { return std::ranges::count(staged, true) > 0; }

std::string_view Choice::implementation() const {
  return empty() ? "none" : descriptor.impl_info_str();
}

dnnl::memory::desc Choice::DescOf(int argument_id) const {
  return descriptor.query_md(dnnl::query::exec_arg_md, argument_id);
}

absl::StatusOr<Choice> Choose(const Signature& signature,
                              const dnnl::engine& engine, MathMode math) {
  if (ElementCount(signature.Find(Arg::kDst)->dims) == 0) return Choice{};
  const bool compute_bound = FamilyOf(signature.kind)->compute_bound;
  absl::StatusOr<Choice> best = Try(signature, engine, math, Staging::kNone);
  for (Staging staging : {Staging::kWeights, Staging::kAll, Staging::kPlain}) {
    if (best.ok() && !(compute_bound && IsReference(best->implementation()))) {
      break;
    }
    if (!compute_bound && staging != Staging::kPlain) continue;
    absl::StatusOr<Choice> next = Try(signature, engine, math, staging);
    if (next.ok() && (!best.ok() || !IsReference(next->implementation()))) {
      best = std::move(next);
    }
  }
  if (!best.ok()) return NoKernel(signature, engine, best.status());
  return best;
}

bool IsReference(std::string_view implementation) {
  return absl::StrContains(implementation, "ref");
}

}  // namespace primcache::ops
