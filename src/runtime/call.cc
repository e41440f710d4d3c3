#include "runtime/call.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "compose/planner.h"
#include "compose/share.h"
#include "ops/check.h"
#include "process/heap.h"
#include "runtime/shared_binding.h"
#include "signature/errors.h"

namespace primcache::runtime {

namespace {

// Of a shared plan's own records.
constexpr size_t kSharedPlanBytes = 2560;

absl::Status RunResolved(const CallState& state,
                         const store::Resolved& resolved,
                         const Buffer* buffers) {
  TraceCacheBytes(state.runtime());
  auto& binding = static_cast<Binding&>(*resolved.slot);
  binding.missed = resolved.miss;
  return binding.Run(state, buffers);
}

// oneDNN's matmul for any sizes allocates buffers on each call. New plans land
// in the holes that those leave, so the heap grows though nothing is evicted.
void GiveBackHolesNowAndThen(const ops::SharedPlan& plan) {
  constexpr unsigned kPlansInBetween = 128;
  constexpr size_t kWorthIt = size_t{4} << 20;
  static thread_local unsigned plans = 0;
  static thread_local size_t least = SIZE_MAX;
  if (plan.loops[0].steps[0].arguments.empty() ||
      plans++ % kPlansInBetween != 0)
    return;
  const size_t resident = process::ResidentBytes();
  least = std::min(least, resident);
  if (resident - least > kWorthIt && process::GiveBackMemory())
    least = process::ResidentBytes();
}

// Nothing if the op cannot be shared.
absl::StatusOr<std::optional<store::Resolved>> ResolveShared(
    const CallState& state, store::KeyView front_key, const ops::Canonical& op,
    const BufferRules& rules, bool stands_in) {
  Runtime& runtime = state.runtime();
  auto cached = std::make_shared<CachedPlan>();
  ops::Plan& plan = cached->plan;
  plan.target = state.target();
  absl::StatusOr<ops::SharedPlan> shared =
      ops::Share(op.signature, plan.target, runtime.verifier());
  if (absl::IsInvalidArgument(shared.status())) {
    if (!stands_in)
      runtime.notes().CountUnshared(op.signature.kind,
                                    shared.status().message());
    return std::nullopt;
  }
  RETURN_IF_ERROR(shared.status());
  plan.signature = op.signature;
  plan.implementation = "shared";
  plan.shared = std::make_shared<ops::SharedPlan>(*std::move(shared));
  const SharedKey key(op.signature, state.bits());
  std::string shape;
  ASSIGN_OR_RETURN(
      store::Resolved resolved,
      runtime.store().Resolve(
          state.worker().table(),
          {View(key), front_key, op.signature.kind, state.scope(shape)},
          [&] {
            runtime.NoteCompile(op.signature);
            return store::Made{.value = cached,
                               .bytes = kSharedPlanBytes + plan.shared->bytes(),
                               .compiled = false};
          },
          [&](const store::Value& value) {
            return std::make_shared<SharedBinding>(
                runtime, CachedPlan::Of(value), op.positions, rules, stands_in);
          }));
  if (resolved.slot->node->value != cached) return resolved;
  if (const auto oldest = runtime.notes().AddSharedPlan(resolved.slot->node))
    runtime.store().Erase(oldest->key.view());
  if (runtime.settings().return_memory) GiveBackHolesNowAndThen(*plan.shared);
  return resolved;
}

}  // namespace

bool MayCompileLater(Runtime& runtime, store::KeyView key) {
  // What is compiled ahead is charged to no session, and a dump or a comparison
  // is of the op's own primitive.
  return runtime.settings().compile_in_background &&
         !runtime.inspector().active() &&
         runtime.store().Peek(key) == nullptr && runtime.store().enabled() &&
         !runtime.store().HasLimitsOfItsOwn(this_thread.session) &&
         !runtime.HasGivenUp(key.hash);
}

// Everything is checked before the store is touched, so a refusal leaves it as
// it was.
absl::Status RunNew(const CallState& state, store::KeyView key,
                    const Buffer* buffers, bool may_share) {
  Runtime& runtime = state.runtime();
  // The first execution too, in which oneDNN may still be setting things up.
  const process::LongSection section;
  RETURN_IF_ERROR(state.worker().stream().engine()->CheckUsable());
  ASSIGN_OR_RETURN(const ops::Canonical op,
                   ops::Canonicalize(Key::Decode(key.words)));
  RETURN_IF_ERROR(ops::CheckLayoutsAreChosen(op.signature));
  const BufferRules rules(op, state.worker().stream().engine()->alignment());
  if (!rules.Accept(buffers)) return rules.Explain(buffers);

  const TypedKey canonical(op.signature, state.bits());
  // An attention's own plan compiles nothing.
  const Shapes shapes = op.signature.kind == OpKind::kAttention
                            ? Shapes::kExact
                            : runtime.settings().shapes;
  const bool stands_in = shapes == Shapes::kExact && may_share &&
                         (op.signature.kind == OpKind::kMatmul ||
                          op.signature.kind == OpKind::kInnerProduct) &&
                         MayCompileLater(runtime, View(canonical));
  if (stands_in || shapes == Shapes::kShared ||
      (may_share && shapes == Shapes::kAdaptive &&
       runtime.store().Peek(View(canonical)) == nullptr)) {
    ASSIGN_OR_RETURN(const std::optional<store::Resolved> shared,
                     ResolveShared(state, key, op, rules, stands_in));
    if (shared) return RunResolved(state, *shared, buffers);
  }
  std::string shape;
  store::Scope scope = state.scope(shape);
  // A call that leaves its shared plan has been counted already.
  if (!may_share) scope.on_behalf_of = scope.session;
  ASSIGN_OR_RETURN(
      const store::Resolved resolved,
      runtime.store().Resolve(
          state.worker().table(),
          {View(canonical), key, op.signature.kind, scope},
          [&] {
            auto made = MakePlan(runtime, [&] {
              return ops::CompileExact(op.signature, state.target(),
                                       runtime.verifier());
            });
            if (made.ok()) runtime.NoteCompile(op.signature);
            return made;
          },
          [&](const store::Value& value) {
            return std::make_shared<Binding>(runtime, CachedPlan::Of(value),
                                             op.positions, rules);
          }));
  return RunResolved(state, resolved, buffers);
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
