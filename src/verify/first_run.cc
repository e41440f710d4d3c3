#include "verify/first_run.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/family.h"
#include "ops/native.h"
#include "ops/quantization.h"
#include "signature/errors.h"
#include "signature/layout.h"
#include "verify/spot_check.h"

namespace primcache::verify {
namespace {

struct Expected {
  size_t operand;
  int64_t offset;
  Allowed allowed;
};

// The bounds must hold for any data, since a kernel that breaks one is never
// used again. So they are those of the worst order of adding.
double SlackFor(const Signature& op, const Spot& spot, bool coarse) {
  const auto [count, size] = spot.terms;
  // Past this an f32 may have overflowed on the way.
  if (!(size < 1e30)) return NAN;
  double share = static_cast<double>(count + 16) * 0x1p-23;
  if (coarse) share += 0x1p-5;
  if (op.Find(Arg::kWeights) != nullptr && op.kind != OpKind::kRnn)
    return share * size + 1e-30;
  // The other ops' functions are approximated.
  return (share + 2e-3) * (std::abs(spot.value) + size) + 1e-4;
}

std::vector<Expected> Expect(const Signature& op,
                             std::span<const void* const> buffers, bool coarse,
                             double weights_factor) {
  // A few hundredths of what the compile and the run have taken.
  const bool heavy = ops::FamilyOf(op.kind)->compute_bound;
  const int64_t reads =
      heavy ? 6000 + ElementCount(op.Find(Arg::kDst)->dims) / 8 : 0;
  ops::Values values(op, buffers);
  values.hurried = true;
  if (weights_factor != 1) values[Arg::kWeights].MultiplyStored(weights_factor);
  std::vector<Expected> expected;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Operand& output = op.operands[i];
    if (!IsOutput(output.arg)) continue;
    const ops::Addresses addresses(output.desc);
    for (const Spot& spot : SpotsOf(values, output.arg, reads, /*least=*/6))
      expected.push_back(
          {i, addresses[spot.index],
           Allowed(values, output, spot, SlackFor(op, spot, coarse),
                   coarse ? 0.03 : 0.002)});
  }
  return expected;
}

// `packings` has the registered operands' own, in their order.
absl::StatusOr<bool> RunsRight(Signature op, bool coarse,
                               std::span<const plan::Packed> packings,
                               std::span<std::byte* const> places,
                               absl::FunctionRef<absl::Status()> run) {
  bool may_be_halved = false;
  for (const plan::Packed& packed : packings) {
    const dnnl::memory::desc& layout = packed.packing->to;
    const std::optional<TensorDesc> elements = ops::ElementsOf(layout);
    TensorDesc& desc = op.operands[packed.operand].desc;
    // Only oneDNN can read it, so this kernel has only its trial.
    if (!elements || elements->dims != desc.dims) {
      RETURN_IF_ERROR(run());
      return true;
    }
    desc = *elements;
    // oneDNN does not say whether it has.
    may_be_halved |= ops::HalvesWeights(op) && !ops::FromNative(layout);
  }
  const std::vector<const void*> buffers(places.begin(), places.end());
  // Before the run, which may write over what it reads.
  std::vector<std::vector<Expected>> readings = {
      Expect(op, buffers, coarse, 1)};
  if (may_be_halved) readings.push_back(Expect(op, buffers, coarse, 2));
  RETURN_IF_ERROR(run());
  return std::ranges::any_of(
      readings, [&](const std::vector<Expected>& reading) {
        return std::ranges::all_of(reading, [&](const Expected& each) {
          return each.allowed.Admits(
              ops::Load(op.operands[each.operand].desc.type,
                        buffers[each.operand], each.offset));
        });
      });
}

}  // namespace

void AddFirstRunCheck(plan::Plan& plan,
                      std::function<void(const Signature&)> on_wrong) {
  if (plan.target.engine->asynchronous()) return;
  plan::Loop& loop = plan.loops[0];
  for (int i = 0; i < std::ssize(plan.signature.operands); ++i)
    loop.checked.push_back({.index = i});
  for (int i = 0; i < std::ssize(plan.packed); ++i)
    loop.checked[plan.packed[i].operand] = {plan::Place::In::kPacked, i};
  loop.check = std::make_shared<plan::Check>();
  loop.check->judge =
      [op = plan.signature, coarse = plan.IsCoarse(), packed = plan.packed,
       on_wrong = std::move(on_wrong)](
          std::span<std::byte* const> places,
          absl::FunctionRef<absl::Status()> run) -> absl::Status {
    ASSIGN_OR_RETURN(const bool right,
                     RunsRight(op, coarse, packed, places, run));
    if (right) return absl::OkStatus();
    on_wrong(op);
    return Failure(plan::Check::kWrong, "its kernel gave a wrong result");
  };
}

}  // namespace primcache::verify
