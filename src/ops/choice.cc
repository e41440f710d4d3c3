#include "ops/choice.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "device/guard.h"
#include "ops/check.h"
#include "ops/distrust.h"
#include "ops/family.h"
#include "ops/staging.h"
#include "process/exit.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

absl::StatusOr<Choice> Try(const Signature& signature,
                           const dnnl::engine& engine, MathMode math,
                           Staging staging) {
  Choice choice;
  choice.staged.reserve(signature.operands.size());
  Signature staged = signature;
  for (size_t i = 0; i < staged.operands.size(); ++i) {
    Operand& operand = staged.operands[i];
    choice.staged.push_back(Staged(signature, signature.operands[i], staging));
    choice.copies |= choice.staged.back() && !operand.registered;
    operand.desc = choice.staged.back().value_or(operand.desc);
  }
  return device::Guard([&]() -> absl::StatusOr<Choice> {
    Builder builder(staged, engine, math);
    choice.descriptor = FamilyOf(staged.kind)->describe(staged, builder);
    choice.bound = builder.TakeBound();
    while (Distrusts(staged, choice.implementation())) {
      if (dnnl_primitive_desc_next_impl(choice.descriptor.get()) !=
          dnnl_success)
        return absl::UnimplementedError(
            "those that it offers are known to be wrong for them");
    }
    // oneDNN cannot copy 4-bit values to every layout that it asks for.
    for (const auto& [id, index, built] : choice.bound) {
      if (index == Builder::kZeros || !choice.staged[index]) continue;
      // Asked for a copy to this layout, oneDNN can divide by zero.
      if (staged.kind == OpKind::kRnn && choice.DescOf(id).get_format_kind() ==
                                             dnnl::memory::format_kind::opaque)
        return absl::UnimplementedError("it wants its weights packed for GEMM");
      const TensorDesc& given = signature.operands[index].desc;
      if (BitWidth(given.type) >= 8 || Native(given) == choice.DescOf(id) ||
          choice.DescOf(id).is_zero())
        continue;
      [[maybe_unused]] const dnnl::reorder::primitive_desc possible(
          engine, Native(given), engine, choice.DescOf(id));
    }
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

std::string_view Choice::implementation() const {
  return empty() ? "none" : descriptor.impl_info_str();
}

dnnl::memory::desc Choice::DescOf(int argument_id) const {
  return descriptor.query_md(dnnl::query::exec_arg_md, argument_id);
}

absl::StatusOr<Choice> Choose(const Signature& signature,
                              const dnnl::engine& engine, MathMode math) {
  if (ElementCount(signature.Find(Arg::kDst)->dims) == 0) return Choice{};
  RETURN_IF_ERROR(process::MayCompile());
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
  process::NoteUseOf(Name(signature.kind));
  if (!best.ok()) return NoKernel(signature, engine, best.status());
  return best;
}

dnnl::primitive_desc_base NextKernel(
    const dnnl::primitive_desc_base& descriptor, bool allow_reference) {
  dnnl_primitive_desc_t clone = nullptr;
  dnnl::error::wrap_c_api(dnnl_primitive_desc_clone(&clone, descriptor.get()),
                          "could not copy a descriptor");
  dnnl::primitive_desc_base same;
  same.reset(clone);
  // These three have no list of kernels, and a workspace suits only its own.
  const auto kind = static_cast<dnnl::primitive::kind>(descriptor.get_kind());
  if (kind == dnnl::primitive::kind::reorder ||
      kind == dnnl::primitive::kind::sum ||
      kind == dnnl::primitive::kind::concat ||
      !descriptor.workspace_desc().is_zero()) {
    return same;
  }
  // One kernel can stand in the list several times, for different CPUs.
  while (std::string_view(descriptor.impl_info_str()) == same.impl_info_str()) {
    if (dnnl_primitive_desc_next_impl(descriptor.get()) != dnnl_success)
      return same;
  }
  return allow_reference || !IsReference(descriptor.impl_info_str())
             ? descriptor
             : same;
}

void TakeNextKernel(const Signature& signature, Choice& choice) {
  constexpr int64_t kSmall = 1 << 12;
  const bool cheap = !FamilyOf(signature.kind)->compute_bound ||
                     signature.kind == OpKind::kRnn ||
                     ElementCount(signature.Find(Arg::kDst)->dims) <= kSmall;
  choice.descriptor = NextKernel(choice.descriptor, cheap);
}

bool IsReference(std::string_view implementation) {
  return absl::StrContains(implementation, "ref");
}

}  // namespace primcache::ops
