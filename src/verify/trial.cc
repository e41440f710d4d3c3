#include "verify/trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "ops/check.h"
#include "ops/family.h"
#include "plan/execution.h"
#include "trace/recorder.h"
#include "verify/seeded.h"
#include "verify/spot_check.h"

namespace primcache::verify {
namespace {

using Bytes = std::vector<std::byte>;

// About a millisecond's worth.
constexpr int64_t kReads = 50'000;

// Far above rounding errors, and far below those of a misread tensor.
double ToleranceFor(const plan::Plan& plan) {
  return plan.IsCoarse() ? 0.03 : 0.002;
}

size_t DstOf(const Signature& op) {
  return std::ranges::find(op.operands, Arg::kDst, &Operand::arg) -
         op.operands.begin();
}

bool HasRightValues(ops::Values& values, const Operand& output,
                    const Bytes& result, double tolerance) {
  const std::vector<Spot> spots = SpotsOf(values, output.arg, kReads);
  // A sum's rounding error follows the size of its terms, not its own.
  double usual = 0;
  for (const Spot& spot : spots) {
    if (std::isfinite(spot.value))
      usual += std::abs(spot.value) / static_cast<double>(spots.size());
  }
  const ops::Addresses addresses(output.desc);
  return std::ranges::all_of(spots, [&](const Spot& spot) {
    const double slack = tolerance * (std::abs(spot.value) + usual + 0.01);
    return Allowed(values, output, spot, slack, tolerance)
        .Admits(
            ops::Load(output.desc.type, result.data(), addresses[spot.index]));
  });
}

bool WroteOnlyTheTensor(const TensorDesc& desc, Bytes before,
                        const Bytes& after) {
  if (desc.layout.kind() == Layout::Kind::kStrided) {
    CopyElements(desc, after.data(), before.data());
  } else {
    std::copy_n(after.begin(), SpanBytes(desc), before.begin());
  }
  return before == after;
}

// Runs the plan on `buffers`, which are in host memory. In place, dst's serves
// as the first operand's too.
absl::Status Run(const plan::Plan& plan, std::vector<Bytes>& buffers,
                 bool in_place) {
  const device::Engine& engine = *plan.target.engine;
  std::vector<dnnl::memory> on_device(buffers.size());
  const auto cross = [&](size_t i, bool back) {
    if (!back) on_device[i] = engine.Allocate(buffers[i].size());
    void* const mapped = on_device[i].map_data();
    std::memcpy(back ? buffers[i].data() : mapped,
                back ? mapped : buffers[i].data(), buffers[i].size());
    on_device[i].unmap_data(mapped);
  };
  std::vector<const void*> operands;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (engine.asynchronous()) cross(i, /*back=*/false);
    operands.push_back(on_device[i] ? on_device[i].get_data_handle()
                                    : buffers[i].data());
  }
  if (in_place) operands[0] = operands[DstOf(plan.signature)];
  absl::Status status = plan::Execution::RunOnce(plan, operands);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (on_device[i]) cross(i, /*back=*/true);
  }
  return status;
}

absl::StatusOr<bool> PassesRound(const plan::Plan& plan, int round,
                                 bool in_place) {
  const std::vector<Operand>& operands = plan.signature.operands;
  std::vector<Bytes> buffers(operands.size());
  // Of the outputs only.
  std::vector<Bytes> before(operands.size());
  std::vector<const void*> inputs;
  for (int i = 0; i < std::ssize(operands); ++i) {
    buffers[i] = SeededBuffer(plan.signature, i, round);
    if (IsOutput(operands[i].arg)) {
      if (in_place) {
        buffers[i] = buffers[0];
      } else if (!ops::Accumulates(plan.signature)) {
        // NaNs, which a kernel keeps if it multiplies what it finds by 0.
        std::ranges::fill(buffers[i], std::byte{0xff});
      }
      before[i] = buffers[i];
    }
    inputs.push_back((IsOutput(operands[i].arg) ? before : buffers)[i].data());
  }
  RETURN_IF_ERROR(Run(plan, buffers, in_place));
  ops::Values values(plan.signature, inputs);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (IsOutput(operands[i].arg) &&
        !(HasRightValues(values, operands[i], buffers[i], ToleranceFor(plan)) &&
          WroteOnlyTheTensor(operands[i].desc, std::move(before[i]),
                             buffers[i])))
      return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> PassesTrial(const plan::Plan& plan) {
  const trace::Unobserved unobserved;
  // A few results could be right by chance, so a tiny op runs several times.
  constexpr int64_t kLeastResults = 24;
  const int64_t results = ElementCount(plan.signature.Find(Arg::kDst)->dims);
  const Signature& op = plan.signature;
  const bool may_be_in_place = ops::FamilyOf(op.kind)->in_place &&
                               op.operands[0].desc == *op.Find(Arg::kDst);
  const int least = std::max(SeededRounds(op), may_be_in_place ? 2 : 1);
  for (int round = 0; round < least || round * results < kLeastResults;
       ++round) {
    ASSIGN_OR_RETURN(
        const bool passed,
        PassesRound(plan, round, may_be_in_place && round % 2 == 1));
    if (!passed) return false;
  }
  return true;
}

}  // namespace primcache::verify
