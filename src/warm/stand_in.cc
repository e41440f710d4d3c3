#include "warm/stand_in.h"

#include <memory>
#include <utility>

#include "plan/any_rows.h"
#include "runtime/binding.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

// Null if there is no room for it, or no fast kernel.
std::shared_ptr<const store::Node> StandInFor(Runtime& runtime,
                                              const ops::AnyRows& any,
                                              const ops::Target& target,
                                              bool evicts) {
  const UntypedKey key(target.bits(), any.matmul);
  absl::StatusOr<store::Prepared> prepared =
      PreparePlan(runtime, key, target.threads, {.evicts = evicts},
                  [&] { return any.Compile(target); });
  if (!prepared.ok() || prepared->node == nullptr ||
      CachedPlan::Of(*prepared->node->value).steps.empty())
    return nullptr;
  return std::move(prepared->node);
}

}  // namespace

std::optional<absl::Status> RunOnStandIn(const CallState& state,
                                         BackgroundCompiler& compiler,
                                         const ops::Canonical& op,
                                         store::KeyView key,
                                         const Buffer* buffers) {
  Runtime& runtime = state.runtime();
  // A dump or a comparison is of the op's own primitive.
  if (runtime.inspector().active() || runtime.store().Peek(key) != nullptr)
    return std::nullopt;
  const std::optional<ops::AnyRows> any = ops::AnyRows::Of(op.signature);
  // What is compiled ahead is charged to no session.
  if (!any || runtime.store().HasLimitsOfItsOwn(this_thread.session) ||
      compiler.HasGivenUp(key.hash))
    return std::nullopt;
  const ops::Target target = state.target();
  std::shared_ptr<const store::Node> node =
      StandInFor(runtime, *any, target, /*evicts=*/true);
  if (node == nullptr) return std::nullopt;
  runtime.store().CountStandIn(key, op.signature.kind, this_thread.session);
  const ops::Plan plan =
      any->PlanFor(op.signature, CachedPlan::Of(*node->value));
  Binding binding(plan, op.positions, BufferRules(op));
  binding.node = std::const_pointer_cast<store::Node>(node);
  binding.missed = true;
  absl::Status status = binding.Run(runtime, state.worker(), buffers);
  // Afterwards, so that the compile does not slow this very call. If it cannot
  // be queued, a later call tries again.
  device::Guard([&] {
    compiler.Add({op.signature, target, this_thread.session, key.hash});
    return absl::OkStatus();
  }).IgnoreError();
  return status;
}

void PrepareStandIn(Runtime& runtime, const Signature& signature,
                    const ops::Target& target) {
  if (const std::optional<ops::AnyRows> any = ops::AnyRows::Of(signature))
    StandInFor(runtime, *any, target, /*evicts=*/false);
}

}  // namespace primcache::runtime
