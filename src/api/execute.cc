// Ops given as signatures.

#include "primcache/execute.h"

#include <optional>

#include "compose/planner.h"
#include "compose/share.h"
#include "device/team.h"
#include "ops/check.h"
#include "plan/choice.h"
#include "primcache/custom.h"
#include "process/fork.h"
#include "runtime/call.h"
#include "runtime/runtime.h"
#include "signature/errors.h"

namespace primcache {
namespace {

// Guards `function`, and names the op in its errors.
template <typename Function>
auto ForOp(const Signature& signature, Function function)
    -> decltype(function()) {
  auto result = device::Guard(function);
  if (result.ok()) return result;
  return About(Name(signature.kind), StatusOf(result));
}

void AddKernels(const std::vector<ops::Choice>& choices,
                Description& description) {
  for (const ops::Choice& choice : choices) {
    absl::StrAppend(&description.implementation,
                    description.implementation.empty() ? "" : " then ",
                    choice.implementation());
    description.reference |= ops::IsReference(choice.implementation());
    description.copies |= choice.copies;
  }
}

absl::Status AddSharing(runtime::Runtime& runtime, const ops::Target& target,
                        Description& description) {
  ASSIGN_OR_RETURN(const ops::Canonical op,
                   ops::Canonicalize(description.signature));
  absl::StatusOr<ops::SharedPlan> shared =
      ops::CheckLayoutsAreChosen(op.signature).ok()
          ? ops::Share(op.signature, target, runtime.verifier(),
                       ops::Sharing::kToDescribe)
          : Invalid("a layout is left open");
  if (absl::IsInvalidArgument(shared.status())) {
    description.why_not_shared = shared.status().message();
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(shared.status());
  for (const ops::SharedPlan::Piece& piece : shared->pieces)
    description.pieces.push_back(Key::Decode(piece.key));
  return absl::OkStatus();
}

}  // namespace

absl::Status Execute(Context& context, const Signature& signature,
                     std::span<const Buffer> buffers) {
  return ForOp(signature, [&] {
    if (buffers.size() != signature.operands.size()) {
      return Invalid("it has ", signature.operands.size(), " operands but ",
                     buffers.size(), " buffers");
    }
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Operand& operand = signature.operands[i];
      if (operand.registered == (buffers[i].registration != nullptr)) continue;
      return Invalid("the signature and the buffer disagree on whether ",
                     Name(operand.arg), " is registered");
    }
    runtime::Runtime& runtime = runtime::Runtime::Of(context);
    if (!runtime.Usable()) return runtime.status();
    const runtime::CallState state(runtime);
    Key key(signature);
    state.Complete(key);
    store::Slot* const slot = state.worker().table().FindNext(key);
    return slot != nullptr ? RunHit(state, *slot, buffers.data())
                           : RunNew(state, runtime::View(key), buffers.data());
  });
}

absl::StatusOr<Description> Describe(Context& context,
                                     const Signature& signature) {
  return ForOp(signature, [&]() -> absl::StatusOr<Description> {
    RETURN_IF_ERROR(context.status());
    ASSIGN_OR_RETURN(ops::Canonical op, ops::Canonicalize(signature));
    const process::LongSection section;

    runtime::Runtime& runtime = runtime::Runtime::Of(context);
    const device::Team team(runtime.pool());
    const ops::Target target = {runtime.engine(), team.size(),
                                ops::DefaultMathMode()};
    ASSIGN_OR_RETURN(
        const std::vector<ops::Choice> choices,
        ops::ChooseExact(op.signature, target, runtime.verifier()));
    // An op with a layout left open has one kernel.
    const ops::Choice& choice = choices[0];
    std::vector<int> ids(op.positions.size());
    for (const auto& [id, index, built] : choice.bound) {
      if (index != ops::Builder::kZeros && index < std::ssize(ids))
        ids[index] = id;
    }
    Description description = {op.signature, ""};
    AddKernels(choices, description);
    for (size_t i = 0; i < ids.size(); ++i) {
      Operand operand = op.signature.operands[i];
      if (operand.desc.layout.kind() == Layout::Kind::kAny) {
        const std::optional<TensorDesc> chosen =
            ids[i] == 0 ? TensorDesc{} : ops::FromNative(choice.DescOf(ids[i]));
        if (chosen) operand.desc.layout = chosen->layout;
      }
      description.signature.operands[op.positions[i]] = operand;
    }
    if (runtime.settings().shapes != Shapes::kExact &&
        signature.kind != OpKind::kAttention)
      RETURN_IF_ERROR(AddSharing(runtime, target, description));
    return description;
  });
}

absl::StatusOr<NativeOp> ToNative(const Signature& signature,
                                  const dnnl::engine& engine) {
  return ForOp(signature, [&]() -> absl::StatusOr<NativeOp> {
    ASSIGN_OR_RETURN(const ops::Canonical op, ops::Canonicalize(signature));
    ASSIGN_OR_RETURN(const ops::Choice choice,
                     ops::Choose(op.signature, engine, ops::DefaultMathMode()));
    NativeOp native = {choice.descriptor, {}};
    native.arguments.resize(op.positions.size());
    bool direct = !choice.copies && choice.bound.size() == op.positions.size();
    for (const auto& [id, index, built] : choice.bound) {
      direct = direct && index != ops::Builder::kZeros && !choice.staged[index];
      if (!direct) break;
      const TensorDesc& desc = op.signature.operands[index].desc;
      native.arguments[op.positions[index]] = {id, desc.layout == Layout::Any()
                                                       ? choice.DescOf(id)
                                                       : ops::Native(desc)};
    }
    if (direct) return native;
    return absl::UnimplementedError(
        "no single oneDNN primitive takes these tensors as they are");
  });
}

}  // namespace primcache
