// A convolution of any size, as a linear layer with a row for each pixel of
// dst. A deconvolution is one such convolution for each pixel of a stride.

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/window.h"
#include "signature/errors.h"
#include "signature/layout.h"
#include "strategies/blocks.h"
#include "strategies/filters.h"
#include "strategies/float_types.h"
#include "strategies/strategy.h"
#include "strategies/window_rows.h"

namespace primcache::strategies::image_blocks {
namespace {

// A convolution that gives the pixels of dst from `first` on, `step` apart.
struct Phase {
  Window window;
  Taps taps;
  Box results;
  Box first = {};
  Box step = {1, 1, 1};
};

std::vector<Phase> PhasesOf(const Signature& op) {
  const Box taps = Filter(op).taps;
  const Window window(op, taps);
  std::vector<Phase> phases = {{window, {taps}, SizeOf(*op.Find(Arg::kDst))}};
  for (int dim = 0; op.kind == OpKind::kDeconvolution && dim < 3; ++dim) {
    const int64_t stride = window.strides[dim];
    const int64_t dilation = window.dilations[dim];
    const int64_t every = stride / std::gcd(stride, dilation);
    for (const Phase& whole : std::exchange(phases, {})) {
      for (int64_t first = 0; first < std::min(stride, whole.results[dim]);
           ++first) {
        // The last tap that reaches these results reads the earliest pixel.
        const auto reach = [&](int64_t tap) {
          return first + window.padding[dim] - tap * dilation;
        };
        int64_t last = taps[dim] - 1;
        while (last >= 0 && reach(last) % stride != 0) --last;
        Phase& phase = phases.emplace_back(whole);
        phase.results[dim] = Count(whole.results[dim] - first, stride);
        phase.first[dim] = first;
        phase.step[dim] = stride;
        phase.taps.count[dim] = phase.window.taps[dim] =
            last < 0 ? 0 : last / every + 1;
        phase.taps.first[dim] = last;
        phase.taps.step[dim] = -every;
        phase.window.strides[dim] = 1;
        phase.window.dilations[dim] = dilation * every / stride;
        phase.window.padding[dim] = -reach(last) / stride;
      }
    }
  }
  return phases;
}

Schedule ScheduleOf(const Request& request, const Phase& phase) {
  const Filter filter(request.op);
  const int64_t inputs = phase.window.count() * filter.inputs;
  return {request[Arg::kDst].dims[0] * phase.results[0] * phase.results[1] *
              phase.results[2],
          ImageLadder(filter.groups * (inputs + filter.outputs),
                      filter.groups * inputs * filter.outputs),
          static_cast<double>(filter.groups * inputs * filter.outputs),
          request.target};
}

absl::Status AddPhase(const Request& request, const Phase& phase,
                      Filters& filters, Plan& plan) {
  const Signature& op = request.op;
  const Filter filter(op);
  const TensorDesc& dst = request[Arg::kDst];
  const int64_t inputs = phase.window.count() * filter.inputs;
  const bool adds_bias = HasPlainBias(op) && filter.groups == 1 && inputs > 0;
  Chain chain = ChainAfterSums(op, adds_bias);
  View to = AsVolume(View(op, Arg::kDst), dst.dims.size());
  const auto narrow = [&](View& view) {
    for (int dim = 0; dim < 3; ++dim) {
      view.place.offset +=
          phase.first[dim] * view.strides[2 + dim] * ByteWidth(view.type);
      view.strides[2 + dim] *= phase.step[dim];
    }
  };
  narrow(to);
  std::ranges::for_each(chain.operands, narrow);
  const Dims dims = {dst.dims[0], dst.dims[1], phase.results[0],
                     phase.results[1], phase.results[2]};
  if (inputs == 0) {
    AddPointwise(dims, View::Dense({1}, AddZeros(plan, sizeof(float))), chain,
                 to, plan);
    return absl::OkStatus();
  }

  const ProductTypes types(request);
  const DataType type = types.src;
  if (type == DataType::kBf16) plan.multiplies_in = type;
  const DataType weights_type =
      IsFloat(type) && !IsFloat(types.weights) ? type : types.weights;
  const DataType sums =
      !IsFloat(type) && chain.links.empty() && dst.type == DataType::kS32
          ? dst.type
          : DataType::kF32;
  const Place weights =
      filters.Add(phase.taps, Filters::kMatrices, weights_type);
  const auto product = [&](int64_t rows, Place in, Place out, Places& places) {
    const auto matrices = [&](DataType of, int64_t height, int64_t width,
                              const char* tag) {
      TensorDesc desc =
          filter.groups == 1
              ? TensorDesc{of, {height, width}}
              : TensorDesc{
                    of, {filter.groups, height, width}, Layout::Tag(tag)};
      Normalize(desc).IgnoreError();
      return desc;
    };
    Signature piece = {.kind = OpKind::kMatmul, .math = op.math};
    places.clear();
    const auto add = [&](const Operand& operand, const Place& place) {
      piece.operands.push_back(operand);
      places.push_back(place);
    };
    add({Arg::kSrc, matrices(type, rows, inputs, "bac")}, in);
    add({Arg::kWeights, matrices(weights_type, inputs, filter.outputs, "abc"),
         op.operands[1].registered},
        weights);
    if (adds_bias)
      add({Arg::kBias, {DataType::kF32, {1, filter.outputs}}},
          PlaceOf(op, Arg::kBias));
    add({Arg::kDst, matrices(sums, rows, filter.outputs, "bac")}, out);
    if (const TensorDesc* zero = op.Find(Arg::kSrcZeroPoint))
      add({Arg::kSrcZeroPoint, *zero}, PlaceOf(op, Arg::kSrcZeroPoint));
    return piece;
  };
  return AddBlocks(request, ScheduleOf(request, phase),
                   GatherWindows(op, phase.window, phase.results, type),
                   product, FinishRows(dims, {0, 2, 3, 4}, 1, sums, chain, to),
                   plan);
}

absl::StatusOr<Offer> OfferImageBlocks(const Request& request) {
  // Each has loops of its own.
  constexpr int64_t kMostPhases = 1024;
  const Signature& op = request.op;
  if ((op.kind != OpKind::kConvolution && op.kind != OpKind::kDeconvolution &&
       (op.kind != OpKind::kInnerProduct ||
        request[Arg::kSrc].dims.size() == 2)) ||
      WinogradTile(request) != 0)
    return NotMine();
  const ProductTypes types(request);
  if (!request.shared && !types.converts) return NotMine();
  RETURN_IF_ERROR(CheckImages(request));
  if (op.kind == OpKind::kDeconvolution &&
      ElementCount(op.strides) > kMostPhases)
    return Invalid("its strides are too long");
  std::vector<Phase> phases = PhasesOf(op);
  // In products: a copy of an element takes as long as three, and a product for
  // few outputs leaves most of a vector idle.
  const Filter filter(op);
  const auto outputs = static_cast<double>(filter.outputs);
  const double pixels =
      static_cast<double>(ElementCount(request[Arg::kDst].dims)) /
      static_cast<double>(filter.groups) / outputs;
  const double cost =
      (phases[0].window.count() > 0 ? ScheduleOf(request, phases[0]).cost : 1) *
          std::max(1.0, 16 / outputs) +
      (phases[0].window.count() > 1 ? 3 / outputs : 0) +
      (op.operands[1].registered ? 0 : 0.1 + 16 / pixels);
  return Offer{cost * CostOf(types),
               [phases = std::move(phases)](const Request& asked,
                                            Plan& plan) -> absl::Status {
                 Filters filters(asked.op, plan);
                 for (const Phase& phase : phases)
                   RETURN_IF_ERROR(AddPhase(asked, phase, filters, plan));
                 return absl::OkStatus();
               }};
}

}  // namespace

// oneDNN has no convolution that converts, so this serves one shape too.
extern const Strategy kStrategy = {"image_blocks", Strategy::kEither, 0.5,
                                   OfferImageBlocks};

}  // namespace primcache::strategies::image_blocks
