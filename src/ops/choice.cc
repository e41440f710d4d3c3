#include "ops/choice.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "device/guard.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/known_traps.h"
#include "process/exit.h"
#include "signature/errors.h"

namespace primcache::ops {
namespace {

bool Advance(const dnnl::primitive_desc_base& descriptor) {
  // These three have no list of kernels.
  const auto kind = static_cast<dnnl_primitive_kind_t>(descriptor.get_kind());
  return kind != dnnl_reorder && kind != dnnl_sum && kind != dnnl_concat &&
         dnnl_primitive_desc_next_impl(descriptor.get()) == dnnl_success;
}

bool Distrusts(const Signature& op, const dnnl::primitive_desc_base& kernel) {
  // Other families borrow the binary kernel.
  const bool binary =
      static_cast<dnnl_primitive_kind_t>(kernel.get_kind()) == dnnl_binary;
  const auto distrusts = (binary ? kBinary : *FamilyOf(op.kind)).distrusts;
  return distrusts != nullptr && AvoidsKnownTraps() && distrusts(op, kernel);
}

absl::StatusOr<Choice> Try(const Signature& signature,
                           const dnnl::engine& engine, MathMode math,
                           Staging staging, KernelTest avoided) {
  const bool on_cpu = engine.get_kind() == dnnl::engine::kind::cpu;
  Choice choice;
  choice.staging = staging;
  choice.staged.reserve(signature.operands.size());
  Signature staged = signature;
  for (size_t i = 0; i < staged.operands.size(); ++i) {
    Operand& operand = staged.operands[i];
    choice.staged.push_back(
        Staged(signature, signature.operands[i], staging, on_cpu));
    operand.desc = choice.staged.back().value_or(operand.desc);
  }
  return device::Guard([&]() -> absl::StatusOr<Choice> {
    Builder builder(staged, engine, math);
    choice.descriptor = FamilyOf(staged.kind)->describe(staged, builder);
    choice.bound = builder.TakeBound();
    while ((on_cpu && Distrusts(staged, choice.descriptor)) ||
           avoided({staging, choice.implementation()})) {
      if (!Advance(choice.descriptor))
        return absl::UnimplementedError(
            "those that it offers give wrong results for them");
    }
    for (auto& [id, index, built] : choice.bound) {
      if (index == Builder::kZeros || !choice.staged[index]) continue;
      const dnnl::memory::desc wanted = choice.DescOf(id);
      const Operand& given = signature.operands[index];
      // This throws if oneDNN lacks the layout, and so cannot copy it either.
      const dnnl::memory::desc own = Native(given.desc);
      const bool usual = given.desc.layout.kind() != Layout::Kind::kStrided &&
                         IsFloat(given.desc.type);
      const bool repeated = given.desc.dims != choice.staged[index]->dims;
      if (choice.staged[index]->layout == Layout::Any() && own == wanted) {
        if (!given.registered) choice.staged[index].reset();
        built = wanted;
        continue;
      }
      choice.copies |= !given.registered;
      if (usual || repeated || wanted.is_zero() ||
          (given.registered && own == wanted))
        continue;
      // oneDNN cannot copy these to every layout that it asks for.
      [[maybe_unused]] const dnnl::reorder::primitive_desc possible(
          engine, own, engine, wanted);
    }
    return std::move(choice);
  });
}

bool ComputesIn(DataType type, const dnnl::engine& engine) {
  const dnnl::memory::desc one = Native(TensorDesc{type, {1, 1}});
  return static_cast<bool>(dnnl::matmul::primitive_desc(
      engine, one, one, one, {}, /*allow_empty=*/true));
}

// The kinds of kernel in a name, without their instruction sets.
std::vector<std::string_view> PartsOf(std::string_view implementation) {
  std::vector<std::string_view> parts =
      absl::StrSplit(implementation, absl::ByAnyChar("+ "));
  for (std::string_view& part : parts) {
    absl::ConsumePrefix(&part, "x64:");
    part =
        absl::StartsWith(part, "brg") ? "brg" : part.substr(0, part.find(':'));
  }
  std::erase(parts, "then");
  return parts;
}

absl::Status Refusal(const Signature& signature, const dnnl::engine& engine,
                     const absl::Status& cause) {
  if (!absl::IsUnimplemented(cause) && !absl::IsInvalidArgument(cause)) {
    return cause;
  }
  const bool cpu = engine.get_kind() == dnnl::engine::kind::cpu;
  std::string message = absl::StrCat(
      "oneDNN has no kernel on this ", cpu ? "CPU" : "device",
      " for these types and attributes (", ToString(signature), ")");
  for (const Operand& operand : signature.operands) {
    if (BitWidth(operand.desc.type) != 16 ||
        ComputesIn(operand.desc.type, engine))
      continue;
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
                              const dnnl::engine& engine, MathMode math,
                              KernelTest avoided) {
  if (ElementCount(signature.Find(Arg::kDst)->dims) == 0) return Choice{};
  RETURN_IF_ERROR(process::MayCompile());
  const bool compute_bound = FamilyOf(signature.kind)->compute_bound;
  absl::StatusOr<Choice> best =
      Try(signature, engine, math, Staging::kNone, avoided);
  for (Staging staging : {Staging::kWeights, Staging::kAll, Staging::kPlain}) {
    if (best.ok() && !(compute_bound && IsReference(best->implementation()))) {
      break;
    }
    if (!compute_bound && staging != Staging::kPlain) continue;
    absl::StatusOr<Choice> next =
        Try(signature, engine, math, staging, avoided);
    if (next.ok() && (!best.ok() || !IsReference(next->implementation()))) {
      best = std::move(next);
    }
  }
  process::NoteUseOf(Name(signature.kind));
  if (!best.ok()) return Refusal(signature, engine, best.status());
  return best;
}

absl::StatusOr<Choice> ChooseExactly(const Signature& signature,
                                     const dnnl::engine& engine, MathMode math,
                                     const Kernel& kernel) {
  return Try(signature, engine, math, kernel.staging,
             [&](const Kernel& offered) {
               return offered.implementation != kernel.implementation;
             });
}

dnnl::primitive_desc_base UnrelatedKernel(
    const dnnl::primitive_desc_base& descriptor) {
  dnnl::primitive_desc_base same = Clone(descriptor.get());
  // A workspace suits only its own kernel.
  if (!descriptor.workspace_desc().is_zero()) return same;
  while (AreRelated(descriptor.impl_info_str(), same.impl_info_str())) {
    if (!Advance(descriptor)) return same;
  }
  return descriptor;
}

bool AreRelated(std::string_view a, std::string_view b) {
  const std::vector<std::string_view> parts = PartsOf(a);
  return std::ranges::find_first_of(parts, PartsOf(b)) != parts.end();
}

}  // namespace primcache::ops
