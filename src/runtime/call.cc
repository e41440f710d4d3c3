#include "runtime/call.h"

#include <memory>
#include <string>
#include <utility>

#include "ops/check.h"
#include "signature/errors.h"

namespace primcache::runtime {

// Everything is checked before the store is touched, so a refusal leaves it as
// it was.
absl::Status RunNew(const CallState& state, const Key& key,
                    const Buffer* buffers) {
  Runtime& runtime = state.runtime();
  // The first execution too, in which oneDNN may still be setting things up.
  const process::LongSection section;
  RETURN_IF_ERROR(state.worker().stream().engine()->CheckUsable());
  ASSIGN_OR_RETURN(const ops::Canonical op,
                   ops::Canonicalize(Key::Decode(key.words())));
  RETURN_IF_ERROR(ops::CheckLayoutsAreChosen(op.signature));
  const BufferRules rules(op);
  if (!rules.Accept(buffers)) return rules.Explain(buffers);

  const TypedKey canonical(op.signature, state.bits());
  if (runtime.settings().compile_in_background) {
    if (std::optional<absl::Status> ran =
            runtime.RunWhileCompiling(state, op, View(canonical), buffers))
      return *std::move(ran);
  }
  std::string shape;
  ASSIGN_OR_RETURN(
      const store::Resolved resolved,
      runtime.store().Resolve(
          state.worker().table(),
          {View(canonical), View(key), op.signature.kind, state.scope(shape)},
          [&] {
            auto made = MakePlan(runtime, [&] {
              return runtime.verifier().Compile(op.signature, state.target());
            });
            if (made.ok()) runtime.NoteCompile(op.signature);
            return made;
          },
          [&](const store::Value& value) {
            return std::make_shared<Binding>(CachedPlan::Of(value),
                                             op.positions, rules);
          }));
  TraceCacheBytes(runtime);
  auto& binding = static_cast<Binding&>(*resolved.slot);
  binding.missed = resolved.miss;
  return binding.Run(runtime, state.worker(), buffers);
}

absl::Status RunHit(const CallState& state, store::Slot& slot,
                    const Buffer* buffers) {
  auto& binding = static_cast<Binding&>(slot);
  if (!binding.rules().Accept(buffers)) [[unlikely]] {
    return binding.rules().Explain(buffers);
  }
  state.runtime().store().CountHit(state.worker().table(), binding);
  return binding.Run(state.runtime(), state.worker(), buffers);
}

void NameOp(OpKind kind, absl::Status& status) {
  status = About(Name(kind), status);
}

}  // namespace primcache::runtime
