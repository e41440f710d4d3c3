#include "runtime/reference_run.h"

#include <unordered_map>

#include "device/team.h"
#include "ops/native.h"
#include "runtime/host_tensor.h"
#include "runtime/submission.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

absl::StatusOr<ReferenceRun> RunTyped(const InspectedOp& op) {
  Signature plain = op.plan.signature;
  ReferenceRun run;
  std::vector<const void*> buffers;
  for (Operand& operand : plain.operands) {
    const dnnl::memory& given = op.tensors[buffers.size()].memory;
    operand.registered = false;
    // oneDNN cannot move 4-bit values between most layouts.
    if (BitWidth(operand.desc.type) >= 8) operand.desc.layout = {};
    run.tensors.push_back(given ? CopyToHost(given, ops::Native(operand.desc))
                                : given);

    buffers.push_back(given ? run.tensors.back().get_data_handle() : nullptr);
  }
  plain.math = MathMode::kDefault;
  const std::shared_ptr<device::Stream> stream =
      device::Stream::Make(device::Engine::Cpu());
  const device::Team team(stream->pool());
  ASSIGN_OR_RETURN(
      const ops::Plan plan,
      ops::Compile(plain, {stream->engine(), team.size(), MathMode::kStrict},
                   /*avoided=*/op.plan.implementation));
  run.implementation = plan.implementation;
  absl::Status status =
      Submit(plan, buffers,
             {{}, device::Scratchpad(*stream->engine(), plan.scratchpad_bytes)},
             *stream);
  status.Update(stream->Wait());
  RETURN_IF_ERROR(status);
  return run;
}

absl::StatusOr<ReferenceRun> RunCustom(const InspectedOp& op) {
  const dnnl::primitive_desc_base& descriptor = op.plan.reference;
  if (!descriptor)
    return absl::FailedPreconditionError(
        "its handle is from before comparing was turned on");
  ReferenceRun run = {descriptor.impl_info_str(), {}};
  const dnnl::engine& engine = op.plan.target.engine->native();
  std::unordered_map<int, dnnl::memory> arguments = {
      {DNNL_ARG_SCRATCHPAD, {descriptor.scratchpad_desc(), engine}}};
  for (const InspectedOp::Tensor& tensor : op.tensors) {
    dnnl::memory& copy = run.tensors.emplace_back();
    if (!tensor.memory) continue;
    const dnnl::memory::desc wanted =
        descriptor.query_md(dnnl::query::exec_arg_md, tensor.argument_id);
    const bool described =
        !wanted.is_zero() && wanted.get_size() != DNNL_RUNTIME_SIZE_VAL;
    arguments[tensor.argument_id] = copy =
        CopyTo(*op.plan.target.engine, tensor.memory,
               described ? wanted : tensor.memory.get_desc());
  }
  dnnl::stream stream = device::Stream::Make(op.plan.target.engine)->native();
  dnnl::primitive(descriptor.get()).execute(stream, arguments);
  stream.wait();
  return run;
}

}  // namespace

absl::StatusOr<ReferenceRun> RunReference(const InspectedOp& op) {
  return op.plan.signature.kind == OpKind::kCustom ? RunCustom(op)
                                                   : RunTyped(op);
}

}  // namespace primcache::runtime
