#include "plan/plan.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "ops/check.h"
#include "ops/quantization.h"
#include "plan/choice.h"
#include "plan/footprint.h"
#include "plan/size_probe.h"
#include "plan/staging.h"
#include "process/exit.h"

namespace primcache::ops {
namespace {

using Source = Plan::Memory::Source;

constexpr size_t kAlignment = 64;
// Our own records, and oneDNN's descriptor of each operand.
constexpr size_t kPlanBytes = 1536;
constexpr size_t kOperandBytes = 1024;

// The step keeps no descriptor: holding the one that a matmul was made from
// doubles its memory.
Plan::Step MakeStep(const dnnl::primitive_desc_base& descriptor) {
  dnnl::primitive primitive(descriptor.get());
  process::NoteUseOf(descriptor.impl_info_str());
  return {.primitive = std::move(primitive),
          .scratchpad_bytes =
              dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(
                  descriptor.get(), dnnl_query_scratchpad_md, 0)),
          .footprint = EstimateFootprint(descriptor)};
}

bool SharesKernels(const dnnl::primitive_desc_base& descriptor) {
  const std::string_view name = descriptor.impl_info_str();
  const auto is_half = [&](dnnl_query_t what) {
    dnnl_data_type_t type = dnnl_data_type_undef;
    dnnl_memory_desc_query(
        dnnl_primitive_desc_query_md(descriptor.get(), what, 0),
        dnnl_query_data_type, &type);
    return type == dnnl_bf16 || type == dnnl_f16;
  };
  return (absl::StrContains(name, "gemm") &&
          !absl::StrContains(name, "brgemm")) ||
         absl::StrContains(name, "amx") ||
         static_cast<dnnl_primitive_kind_t>(descriptor.get_kind()) ==
             dnnl_rnn ||
         std::ranges::any_of(
             std::array{dnnl_query_src_md, dnnl_query_weights_md,
                        dnnl_query_dst_md, dnnl_query_diff_dst_md},
             is_half);
}

size_t TensorBytes(const dnnl::primitive_desc_base& descriptor) {
  size_t total = 0;
  for (dnnl_query_t what : {dnnl_query_src_md, dnnl_query_dst_md}) {
    const size_t bytes = dnnl_memory_desc_get_size(
        dnnl_primitive_desc_query_md(descriptor.get(), what, 0));
    if (bytes != DNNL_RUNTIME_SIZE_VAL) total += bytes;
  }
  return total;
}

int AddMemory(Plan& plan, Plan::Memory memory) {
  plan.memories.push_back(std::move(memory));
  return static_cast<int>(plan.memories.size()) - 1;
}

// Most CPUs have generated code to move bf16 values but not f16 values, and
// that code moves bits as they are.
dnnl::reorder::primitive_desc FastestCopy(const dnnl::memory::desc& from,
                                          const dnnl::memory::desc& to,
                                          const dnnl::engine& engine) {
  const dnnl::primitive_attr attributes = BaseAttributes(MathMode::kStrict);
  constexpr auto kF16 = dnnl::memory::data_type::f16;
  if (from.get_data_type() == kF16 && to.get_data_type() == kF16) {
    std::optional<TensorDesc> source = FromNative(from);
    std::optional<TensorDesc> target = FromNative(to);
    if (source && target) {
      source->type = target->type = DataType::kBf16;
      dnnl::reorder::primitive_desc bits(engine, Native(*source), engine,
                                         Native(*target), attributes,
                                         /*allow_empty=*/true);
      if (bits && std::string_view(bits.impl_info_str()) == "jit:uni")
        return bits;
    }
  }
  return {engine, from, engine, to, attributes};
}

Plan::Step MakeCopy(const Plan& plan, int from, int to) {
  Plan::Step step =
      MakeStep(FastestCopy(plan.memories[from].desc, plan.memories[to].desc,
                           plan.target.engine->native()));
  step.arguments = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
  step.copied_bytes = plan.memories[to].desc.get_size();
  return step;
}

// The memory that the kernel gets for an operand that lies in memory `whole`.
// Older versions of oneDNN take scales and zero points as plain lists only, but
// for a matmul's groups.
int AddListView(Plan& plan, const Operand& operand, int whole) {
  const Dims& dims = operand.desc.dims;
  const bool table = plan.signature.kind == OpKind::kMatmul &&
                     std::ranges::count(dims, 1) < dims.size() - 1;
  if (PRIMCACHE_ONEDNN_AT_LEAST(3, 13) || !QuantizedArg(operand.arg) ||
      dims.size() == 1 || table)
    return whole;
  Plan::Memory list = plan.memories[whole];
  list.desc = Native(TensorDesc{operand.desc.type, {ElementCount(dims)}});
  list.views_previous = true;
  return AddMemory(plan, std::move(list));
}

void AddSteps(const Choice& choice, Plan& plan) {
  Plan::Step main = MakeStep(choice.descriptor);
  plan.shares_kernels = SharesKernels(choice.descriptor) || plan.IsCoarse();
  plan.tensor_bytes = TensorBytes(choice.descriptor);
  main.arguments.reserve(choice.bound.size());
  plan.memories.reserve(choice.bound.size());
  std::vector<Plan::Step> after;
  for (const auto& [id, index, built] : choice.bound) {
    if (index == Builder::kZeros) {
      const dnnl::memory::desc desc = choice.DescOf(id);
      main.arguments.emplace_back(
          id, AddMemory(plan, {.desc = desc,
                               .source = Source::kZeros,
                               .zeros = plan.target.engine->Zeros(desc)}));
      continue;
    }
    const Operand& operand = plan.signature.operands[index];
    const std::optional<TensorDesc>& copy = choice.staged[index];
    const dnnl::memory::desc desc =
        copy && copy->layout == Layout::Any() ? choice.DescOf(id)
        : built                               ? *built
                : Native(copy.value_or(operand.desc));
    if (operand.registered) {
      main.arguments.emplace_back(
          id,
          AddMemory(plan, {.desc = desc,
                           .source = Source::kPacked,
                           .operand = index,
                           .packing = Packing::Of(Native(operand.desc), desc,
                                                  *plan.target.engine)}));
      continue;
    }
    const TensorDesc view = copy && copy->dims != operand.desc.dims
                                ? RepeatedRows(operand.desc, copy->dims[0])
                                : operand.desc;
    const int given =
        AddMemory(plan, {.desc = copy ? Native(view) : desc, .operand = index});
    if (!copy) {
      main.arguments.emplace_back(id, AddListView(plan, operand, given));
      continue;
    }
    const int staged =
        AddMemory(plan, {.desc = desc, .source = Source::kScratchpad});
    main.arguments.emplace_back(id, AddListView(plan, operand, staged));
    if (!IsOutput(operand.arg) || Accumulates(plan.signature)) {
      plan.steps.push_back(MakeCopy(plan, given, staged));
    }
    if (IsOutput(operand.arg)) after.push_back(MakeCopy(plan, staged, given));
  }
  plan.steps.push_back(std::move(main));
  plan.steps.insert(plan.steps.end(), after.begin(), after.end());
}

void Measure(Plan& plan) {
  size_t& end = plan.scratchpad_bytes;
  for (const Plan::Step& step : plan.steps) {
    end = std::max(end, step.scratchpad_bytes);
    plan.bytes += step.footprint;
  }
  plan.bytes += kPlanBytes + plan.signature.operands.size() * kOperandBytes;
  size_t start = 0;
  for (Plan::Memory& memory : plan.memories) {
    if (memory.source == Source::kZeros) plan.bytes += memory.desc.get_size();
    if (memory.source != Source::kScratchpad) continue;
    if (!memory.views_previous)
      start = (end + kAlignment - 1) / kAlignment * kAlignment;
    memory.offset = start;
    end = memory.offset + memory.desc.get_size();
  }
}

}  // namespace

absl::Status Plan::CheckRunnable() const {
  RETURN_IF_ERROR(target.engine->CheckUsable());
  return shares_kernels ? process::MayRunSharedKernels() : absl::OkStatus();
}

bool Plan::HasPrimitives() const {
  return std::ranges::any_of(steps,
                             [](const Step& step) { return !step.host; });
}

bool Plan::IsCoarse() const {
  const MathMode math =
      signature.math == MathMode::kDefault ? target.math : signature.math;
  return math != MathMode::kStrict ||
         std::ranges::any_of(signature.operands, [](const Operand& operand) {
           return BitWidth(operand.desc.type) == 16;
         });
}

Plan Assemble(const Signature& signature, const Target& target,
              const Choice& choice) {
  Plan plan;
  plan.target = target;
  plan.signature = signature;
  plan.implementation = choice.implementation();
  const size_t faulted = BytesFaultedIn();
  if (!choice.empty()) AddSteps(choice, plan);
  plan.faulted_bytes = BytesFaultedIn() - faulted;
  Measure(plan);
  return plan;
}

Plan CompileCopy(const dnnl::memory::desc& from, const dnnl::memory::desc& to,
                 const Target& target) {
  Plan plan;
  plan.target = target;
  plan.memories = {{.desc = from}, {.desc = to, .operand = 1}};
  plan.steps = {MakeCopy(plan, 0, 1)};
  plan.steps[0].copied_bytes = 0;
  Measure(plan);
  return plan;
}

absl::StatusOr<Plan> PlanHostStep(const HostStep& step, size_t operands,
                                  const Target& target) {
  if (target.engine->kind() != DeviceKind::kCpu)
    return absl::UnimplementedError("it runs on a CPU only");
  Plan plan;
  plan.target = target;
  plan.implementation = step.name;
  plan.shares_kernels = true;
  plan.steps = {{.primitive = {},
                 .scratchpad_bytes = step.scratchpad_bytes,
                 .footprint = operands * kOperandBytes,
                 .host = step.code}};
  // The code knows the shapes, and needs only the addresses.
  const dnnl::memory::desc address = device::Engine::Bytes(1);
  for (int i = 0; i < static_cast<int>(operands); ++i)
    plan.steps[0].arguments.emplace_back(
        DNNL_ARG_MULTIPLE_SRC + i,
        AddMemory(plan, {.desc = address, .operand = i}));
  Measure(plan);
  return plan;
}

Plan CompileCustom(const dnnl::primitive_desc_base& descriptor,
                   const Target& target) {
  Plan plan;
  plan.target = target;
  plan.implementation = descriptor.impl_info_str();
  const size_t faulted = BytesFaultedIn();
  plan.steps.push_back(MakeStep(descriptor));
  plan.faulted_bytes = BytesFaultedIn() - faulted;
  plan.tensor_bytes = TensorBytes(descriptor);
  // The estimate tells kinds and counts of post-ops apart.
  plan.form = absl::StrCat(static_cast<int>(descriptor.get_kind()),
                           plan.implementation, plan.steps[0].footprint);
  plan.shares_kernels = SharesKernels(descriptor);
  Measure(plan);
  return plan;
}

}  // namespace primcache::ops
