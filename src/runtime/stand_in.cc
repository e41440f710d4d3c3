#include "runtime/stand_in.h"

#include <memory>
#include <utility>
#include <vector>

#include "plan/any_rows.h"
#include "plan/submission.h"
#include "process/exit.h"
#include "runtime/ahead.h"
#include "runtime/background_compiler.h"
#include "runtime/observe.h"
#include "runtime/weights.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

// Null if there is no room for it, or no fast kernel.
std::shared_ptr<const store::Node> StandInFor(Runtime& runtime,
                                              const ops::AnyRows& any,
                                              const ops::Target& target,
                                              bool evicts) {
  // After the end of a signature, a caller-made key has 0 or 1, and a blob's a
  // word near the top of the range.
  constexpr uint64_t kStandIn = 2;
  const Key matmul(any.matmul);
  Key key(OpKind::kCustom);
  TargetBits::Of(target).End(key);
  key.Add(kStandIn);
  for (uint64_t word : matmul.words()) key.Add(word);
  absl::StatusOr<store::Prepared> prepared =
      PreparePlan(runtime, key, target.threads, {.evicts = evicts},
                  [&] { return any.Compile(target); });
  if (!prepared.ok() || prepared->node == nullptr ||
      CachedPlan::Of(*prepared->node->value).steps.empty())
    return nullptr;
  return std::move(prepared->node);
}

absl::Status Run(Worker& worker, const ops::AnyRows& any,
                 std::shared_ptr<const store::Node> node,
                 const ops::Canonical& op, const Buffer* buffers) {
  const ops::Plan& plan = CachedPlan::Of(*node->value);
  if (plan.shares_kernels) {
    RETURN_IF_ERROR(process::MayRunSharedKernels());
  }
  const auto needs = std::make_shared<Submission>(Submission{
      {std::move(node)}, worker.ScratchpadOf(plan.scratchpad_bytes)});
  absl::InlinedVector<dnnl_exec_arg_t, 5> arguments;
  needs->memories.reserve(op.positions.size());
  for (const Operand& operand : any.matmul.operands) {
    const Buffer& buffer = buffers[op.positions[arguments.size()]];
    const void* data = buffer.data;
    if (buffer.registration != nullptr) {
      const std::shared_ptr<Version> version = buffer.registration->current();
      data = version->data();
      needs->owners.push_back(version->owner());
    }
    needs->memories.push_back(
        plan.target.engine->Wrap(ops::WithRows(operand, any.rows), data));
    arguments.push_back(
        {ops::ArgumentId(operand.arg), needs->memories.back().get()});
  }
  if (plan.scratchpad_bytes > 0)
    arguments.push_back({DNNL_ARG_SCRATCHPAD, needs->scratchpad.memory()});

  std::optional<trace::ExecSpan> span;
  if (trace::LabelCache label; trace::Collecting()) {
    span.emplace(
        label,
        [&] {
          return trace::Label{
              std::string(Name(op.signature.kind)), ToString(op.signature),
              plan.implementation + " (stand-in)", plan.target.engine->name()};
        },
        this_thread.session, /*miss=*/true, worker.leaves_work_in_flight());
  }
  absl::Status status =
      worker.stream().Submit(plan.steps[0].primitive.get(), arguments, needs);
  status.Update(worker.WaitIfOwnStream());
  return status;
}

}  // namespace

std::optional<absl::Status> RunOnStandIn(const Site& site,
                                         const ops::Canonical& op,
                                         store::KeyView key,
                                         const Buffer* buffers) {
  Runtime& runtime = site.runtime();
  // A dump or a comparison is of the op's own primitive.
  if (runtime.inspector().active() || runtime.store().Peek(key) != nullptr)
    return std::nullopt;
  const std::optional<ops::AnyRows> any = ops::AnyRows::Of(op.signature);
  // What is compiled ahead is charged to no session.
  if (!any || runtime.store().HasLimitsOfItsOwn(this_thread.session) ||
      runtime.background().HasGivenUp(key.hash))
    return std::nullopt;
  const ops::Target target = site.target();
  std::shared_ptr<const store::Node> node =
      StandInFor(runtime, *any, target, /*evicts=*/true);
  if (node == nullptr) return std::nullopt;
  runtime.store().CountStandIn(key, op.signature.kind, this_thread.session);
  absl::Status status = Run(site.worker(), *any, std::move(node), op, buffers);
  // Afterwards, so that the compile does not slow this very call. If it cannot
  // be queued, a later call tries again.
  device::Guard([&] {
    runtime.background().Add(
        {op.signature, target, this_thread.session, key.hash});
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
