#include "runtime/call.h"

#include <optional>
#include <string>

#include "kernels/types.h"
#include "ops/check.h"
#include "ops/native.h"
#include "runtime/binding.h"
#include "runtime/cached.h"
#include "signature/layout.h"
#include "strategies/chooser.h"

namespace primcache::runtime {
namespace {

// Whether the op starts on a shared plan, if it can have one.
bool StartsShared(const CallState& state, const Signature& op,
                  store::KeyView own_key) {
  Runtime& runtime = state.runtime();
  // An attention has one plan in every mode.
  if (op.kind == OpKind::kAttention) return false;
  switch (runtime.settings().shapes) {
    case Shapes::kShared:
      return true;
    case Shapes::kAdaptive:
      return runtime.store().Peek(own_key) == nullptr;
    default:
      return (op.kind == OpKind::kMatmul || op.kind == OpKind::kInnerProduct) &&
             MayCompileLater(runtime, op, state.target());
  }
}

// A shared plan that is expected to take this many times as long as the op's
// own is not even started on, if one call would lose more than a compile takes.
constexpr double kSlow = 2;

// Null if the op cannot be shared, or had better not be.
absl::StatusOr<std::shared_ptr<CachedPlan>> Share(const CallState& state,
                                                  const Signature& op) {
  Runtime& runtime = state.runtime();
  absl::StatusOr<plan::Plan> plan = strategies::MakePlan(
      {op, state.target(), runtime.verifier(), /*shared=*/true});
  if (absl::IsInvalidArgument(plan.status())) {
    if (runtime.settings().shapes != Shapes::kExact)
      runtime.notes().CountUnshared(op.kind, plan.status().message());
    return nullptr;
  }
  RETURN_IF_ERROR(plan.status());
  if (runtime.settings().shapes == Shapes::kAdaptive &&
      plan->summary.cost >= kSlow &&
      CallsThatPayForACompile(*plan, &runtime.verifier()) == 0)
    return nullptr;
  auto cached = std::make_shared<CachedPlan>();
  cached->plan = *std::move(plan);
  return cached;
}

// On older CPUs, a piece may run on a GEMM that allocates buffers on each call.
// A new plan's own allocations land between those, and keep pages from being
// used again.
size_t GemmGarbageOf(const plan::Plan& shared) {
  const bool has_kernels = IsFloat(shared.signature.operands[0].desc.type)
                               ? ops::Has(dnnl_cpu_isa_avx2)
                               : ops::Has(dnnl_cpu_isa_avx2_vnni) ||
                                     ops::Has(dnnl_cpu_isa_avx512_core_vnni);
  return shared.pieces.empty() || has_kernels ? 0 : 96 << 10;
}

}  // namespace

// Everything is checked before the store is touched, so a refusal leaves it as
// it was.
absl::Status RunNew(const CallState& state, store::KeyView key,
                    const Buffer* buffers, Sharing sharing) {
  Runtime& runtime = state.runtime();
  // The first execution too, in which oneDNN may still be setting things up.
  const process::LongSection section;
  RETURN_IF_ERROR(state.worker().stream().engine()->CheckUsable());
  ASSIGN_OR_RETURN(const ops::Canonical op,
                   ops::Canonicalize(Key::Decode(key.words)));
  RETURN_IF_ERROR(ops::CheckLayoutsAreChosen(op.signature));
  const BufferRules rules(op, state.worker().stream().engine()->alignment());
  if (!rules.Accept(buffers)) return rules.Explain(buffers);

  const TypedKey own_key(op.signature, state.bits());
  std::shared_ptr<CachedPlan> shared;
  if (sharing != Sharing::kPromoted &&
      StartsShared(state, op.signature, View(own_key))) {
    ASSIGN_OR_RETURN(shared, Share(state, op.signature));
  }
  const size_t garbage = shared != nullptr ? GemmGarbageOf(shared->plan) : 0;
  std::string shape;
  store::Request request = {View(own_key), key, op.signature.kind,
                            state.scope(shape)};
  std::optional<SharedKey> shared_key;
  if (shared != nullptr)
    request.key = View(shared_key.emplace(op.signature, state.bits()));
  request.may_compile = shared == nullptr;
  // Such a call has been counted already.
  request.scope.counted = sharing == Sharing::kFirst;
  ASSIGN_OR_RETURN(
      const store::Resolved resolved,
      runtime.store().Resolve(
          state.worker().table(), request,
          [&] {
            absl::StatusOr<store::Made> made =
                shared != nullptr
                    ? store::Made{.value = shared,
                                  .bytes =
                                      shared->plan.footprint.bytes + garbage,
                                  .garbage_bytes = 4 * garbage,
                                  .compiled = false,
                                  .stranded_bytes =
                                      SpanBytes(*op.signature.Find(Arg::kDst))}
                    : MakePlan(runtime, [&] {
                        return strategies::MakePlan(
                            {op.signature, state.target(), runtime.verifier()});
                      });
            if (made.ok()) runtime.NoteCompile(op.signature);
            return made;
          },
          [&](const store::Value& value) {
            return std::make_shared<Binding>(
                runtime, static_cast<const CachedPlan&>(value), op.positions,
                rules);
          }));
  if (shared != nullptr && resolved.slot->node->value == shared)
    ++runtime.notes().shared_plans;
  TraceCacheBytes(runtime);
  auto& binding = static_cast<Binding&>(*resolved.slot);
  binding.missed = resolved.miss && request.scope.counted;
  return binding.Run(state, buffers);
}

absl::Status RunHit(const CallState& state, store::Slot& slot,
                    const Buffer* buffers) {
  auto& binding = static_cast<Binding&>(slot);
  if (!binding.rules().Accept(buffers)) [[unlikely]] {
    return binding.rules().Explain(buffers);
  }
  state.runtime().store().CountHit(state.worker().table(), binding);
  return binding.Run(state, buffers);
}

void NameOp(OpKind kind, absl::Status& status) {
  status = About(Name(kind), status);
}

}  // namespace primcache::runtime
