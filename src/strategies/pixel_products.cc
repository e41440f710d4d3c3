// A convolution or a deconvolution of floats, on our own loop. That reads the
// pixels where they lie. For oneDNN they would first be copied, which for few
// outputs takes as long as the products.

#include <algorithm>
#include <cstring>
#include <utility>
#include "kernels/width.h"
#include "strategies/strategy.h"
#include "tiling/own_products.h"

namespace primcache::strategies::pixel_products {

namespace {

absl::Status AddProducts(const Signature& op, const Phases& phases,
                         Plan& plan) {
  const auto add = [&](const Phase& phase, const Place& weights) {
    OwnProducts(op, phase, weights).AddLoop(plan);
  };
  return AddPhases(op, phases, Filters::kPanels, add, plan);
}

TensorDesc ChannelsLast(const Dims& dims) {
  TensorDesc desc = {DataType::kF32, dims, Layout::ChannelsLast()};
  Normalize(desc).IgnoreError();
  return desc;
}

// Whether a copy of src with all the padding that is read stays small.
bool HasLittlePadding(const Signature& op, const Phases& phases) {
  constexpr int64_t kShortReach = 128;
  const Box size = SizeOf(*op.Find(Arg::kSrc));
  return std::ranges::all_of(phases, [&](const Phase& phase) {
    for (int dim = 0; dim < 3; ++dim) {
      const int64_t last = phase.window.At(dim, phase.results[dim] - 1,
                                           phase.window.taps[dim] - 1);
      if (std::max(phase.window.padding[dim], last - size[dim]) >
          std::max(size[dim], dim == 2 ? kShortReach : 0))
        return false;
    }
    return true;
  });
}

// Whether one copy of src is cheaper than those of the windows that are not
// read in place.
bool CopiesMuch(const Signature& op, const Phase& phase) {
  if (phase.window.count() <= 1) return false;
  const RowSource source(op, phase);
  const Filter filter(op);
  // Groups have too few products to pay for copying any window.
  if (!source.copies || filter.groups > 1) return source.copies;
  // Copying a window's tap takes at least as long as this many floats do.
  constexpr int64_t kLeastTap = 32;
  const int64_t floats = ElementCount(op.Find(Arg::kSrc)->dims);
  const int64_t of_all = phase.PixelsIn(op) * phase.window.count() *
                         std::max(filter.inputs, kLeastTap);
  return floats <= 2 * kernels::CacheFloats() &&
         (1 - source.in_place) * static_cast<double>(of_all) >
             2 * static_cast<double>(floats);
}

// Has the products read a channels-last copy of src that holds the padding.
void StageSrc(Signature& op, Phases& phases, Places& places, Plan& plan) {
  TensorDesc& src = *op.Find(Arg::kSrc);
  const int rank = src.dims.size();
  Dims padded = src.dims;
  Box before = {};
  for (int dim = 5 - rank; dim < 3; ++dim) {
    int64_t& size = padded[dim + rank - 3];
    for (const Phase& phase : phases) {
      if (phase.window.count() == 0) continue;
      before[dim] = std::max(before[dim], phase.window.padding[dim]);
      size = std::max(size, phase.window.At(dim, phase.results[dim] - 1,
                                            phase.window.taps[dim] - 1) +
                                1);
    }
    size += before[dim];
    for (Phase& phase : phases) phase.window.padding[dim] -= before[dim];
  }
  const TensorDesc copy = ChannelsLast(padded);
  Place& place = places[PlaceOf(op, Arg::kSrc).index];
  place = Reserve(plan, SpanBytes(copy));
  View inside(copy, place);
  if (padded != src.dims) {
    plan.loops.push_back(
        {.steps = {{.places = {place},
                    .code = [bytes = SpanBytes(copy)](const plan::Tile& tile) {
                      std::memset(tile.at(0), 0, bytes);
                    }}}});
  }
  for (int dim = 2; dim < rank; ++dim)
    inside.place.offset +=
        before[dim + 3 - rank] * inside.strides[dim] * int64_t{sizeof(float)};
  AddPointwise(src.dims, View(op, Arg::kSrc), {}, inside, plan);
  src = copy;
}

absl::Status Build(const Request& request, Phases phases, Plan& plan) {
  const Signature& op = request.op;
  AddName(plan, "loops:convolution");
  // Each phase would turn its own copies of the pixels, and write every few of
  // a plane's.
  const auto lies_apart = [&](Arg arg) {
    const View view(op, arg);
    return phases.size() > 1 && view.run == 1 && view.strides[1] > 1;
  };
  const bool stages_dst = lies_apart(Arg::kDst);
  const bool stages_src =
      (lies_apart(Arg::kSrc) || CopiesMuch(op, phases[0])) &&
      HasLittlePadding(op, phases);
  if (!stages_src && !stages_dst) return AddProducts(op, phases, plan);
  Signature staged = op;
  if (stages_dst) {
    staged.post_ops.clear();
    std::erase_if(staged.operands, [](const Operand& each) {
      return each.arg == Arg::kPostOp || each.arg == Arg::kDstScale ||
             each.arg == Arg::kDstZeroPoint;
    });
  }
  Places places;
  for (const Operand& operand : staged.operands) {
    const bool repeats =
        !places.empty() && op.operands[places.back().index].arg == operand.arg;
    places.push_back(repeats ? Place{.index = places.back().index + 1}
                             : PlaceOf(op, operand.arg));
  }
  if (stages_src) StageSrc(staged, phases, places, plan);
  TensorDesc& dst = *staged.Find(Arg::kDst);
  Place& sums = places[PlaceOf(staged, Arg::kDst).index];
  if (stages_dst) {
    dst = ChannelsLast(dst.dims);
    sums = Reserve(plan, SpanBytes(dst));
  }
  Plan part;
  part.target = plan.target;
  RETURN_IF_ERROR(AddProducts(staged, phases, part));
  Append(std::move(part), places, plan);
  if (stages_dst)
    AddPointwise(dst.dims, {dst, sums}, Chain().Finish(op), View(op, Arg::kDst),
                 plan);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Offer> Propose(const Request& request) {
  if ((request.op.kind != OpKind::kConvolution &&
       request.op.kind != OpKind::kDeconvolution) ||
      !SuitsOwnProducts(request))
    return NotMine();
  // A deconvolution to few channels fills its vectors with neighbouring pixels.
  constexpr int64_t kFewOutputs = 32;
  const Filter filter(request.op);
  ASSIGN_OR_RETURN(
      Phases phases,
      PhasesOf(request, filter.groups == 1 && filter.outputs < kFewOutputs
                            ? OwnProducts::kMostOutputs / filter.outputs
                            : 1));
  // With fewer outputs than lanes, each input that is read serves few products.
  constexpr double kWithIdleLanes = 1.3;
  return Offer{filter.outputs < kernels::Lanes() ? kWithIdleLanes : 1,
               [phases = std::move(phases)](const Request& asked, Plan& plan) {
                 return Build(asked, phases, plan);
               }};
}

}  // namespace primcache::strategies::pixel_products
