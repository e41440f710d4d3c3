// Pooling, convolution and deconvolution to so few channels that they would
// leave most of a vector idle, or on planes whose few products would not repay
// turning them. Each channel is a plane of its own here, and a
// vector holds neighbouring pixels.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "kernels/lines.h"
#include "ops/check.h"
#include "strategies/strategy.h"
#include "tiling/phases.h"
#include "tiling/window_rows.h"

namespace primcache::strategies::planes {
namespace {

using kernels::Block;

enum Along { kBatch, kGroup, kDepth, kHeight, kWidth };

// A copy of the pixels that a tile reads, with their padding, by [input, z, y,
// x % stride, x / stride]. So each tap reads a dense line, whatever the stride.
struct PlanePatch {
  PlanePatch(const Phase& phase, int64_t channels)
      : window(phase.window), inputs(channels) {
    // A patch should stay in the nearest cache, and a line be long enough to
    // fill the registers.
    constexpr int64_t kFloats = 8192;
    constexpr int64_t kLeastWidth = 128;
    const int64_t rows =
        Reach(1, std::min(phase.results[1], 2 * window.taps[1]));
    const int64_t most =
        std::max(kLeastWidth,
                 kFloats / (inputs * Reach(0, 1) * rows * window.strides[2]));
    width = std::min(
        phase.results[2],
        CeilDiv(phase.results[2], CeilDiv(phase.results[2], most) * 16) * 16);
    pitch = CeilDiv(CeilDiv(Reach(2, width), window.strides[2]), 16) * 16;
    row = window.strides[2] * pitch;
    height = std::min(
        phase.results[1],
        std::max(2 * window.taps[1],
                 kFloats / (inputs * Reach(0, 1) * row * window.strides[1])));
    slice = Reach(1, height) * row;
    // An odd number of cache lines, so that the inputs share none of its sets.
    plane = Reach(0, 1) * slice | 16;
  }

  // The pixels under that many results.
  int64_t Reach(int dim, int64_t results) const {
    return window.At(dim, results - 1, window.taps[dim] - 1) +
           window.padding[dim] + 1;
  }

  Window window;
  int64_t inputs;
  // Of a tile's results.
  int64_t width;
  int64_t height;
  // The steps along x % stride, y, z and the inputs.
  int64_t pitch;
  int64_t row;
  int64_t slice;
  int64_t plane;
};

// Of `count` pixels from `first` on, `step` apart: the first that is one of an
// image's `size`, and the one after the last.
std::pair<int64_t, int64_t> Inside(int64_t first, int64_t step, int64_t count,
                                   int64_t size) {
  const auto before = [&](int64_t pixel) {
    return std::clamp<int64_t>(CeilDiv(pixel - first, step), 0, count);
  };
  return {before(0), before(size)};
}

class Planes {
 public:
  enum Position { kPatch, kLine, kResults, kSrc, kWeights, kDst };

  Planes(const Signature& op, const Phase& phase, const PlanePatch& patch,
         const Chain& chain, std::span<const View> views)
      : patch_(patch),
        image_(op),
        algorithm_(op.kind == OpKind::kPooling ? op.algorithm
                                               : Algorithm::kNone),
        dims_(phase.DimsIn(op)),
        outputs_(op.kind == OpKind::kPooling ? 1 : dims_[1] / op.groups),
        links_(chain.links),
        dst_(views[0]),
        in_dst_(dst_.type == DataType::kF32 && dst_.strides[4] == 1 &&
                !ops::Accumulates(op)),
        results_(dims_, {0, 1, 2, 3}, 4, views) {
    const Window& window = patch.window;
    for (int64_t x = 0; x < window.taps[2]; ++x) {
      const int64_t pixel = x * window.dilations[2];
      across_.push_back(pixel % window.strides[2] * patch.pitch +
                        pixel / window.strides[2]);
    }
    for (int64_t line = 0; line < window.taps[0] * window.taps[1]; ++line) {
      const int64_t start =
          line / window.taps[1] * window.dilations[0] * patch.slice +
          line % window.taps[1] * window.dilations[1] * patch.row;
      if (pools()) taps_.push_back(start);
      for (size_t x = 0; !pools() && x < across_.size(); ++x) {
        for (int64_t input = 0; input < patch.inputs; ++input)
          taps_.push_back(start + across_[x] + input * patch.plane);
      }
    }
  }

  int64_t groups() const { return dims_[1] / outputs_; }
  // The planes of results that wait in the room at once.
  int64_t waiting() const {
    return in_dst_ ? 0 : std::min(outputs_, kernels::kMostWeighed);
  }

  void operator()(const plan::Tile& tile) const {
    CopyIn(tile);
    const Window& window = patch_.window;
    const auto& steps = dst_.strides;
    const int64_t step = in_dst_ ? steps[1] : patch_.height * patch_.pitch;
    for (int64_t done = 0; done < outputs_; done += kernels::kMostWeighed) {
      const int64_t channel = tile.first[kGroup] * outputs_ + done;
      const int64_t some = std::min(kernels::kMostWeighed, outputs_ - done);
      const Block results =
          in_dst_ ? Block::Of(
                        tile.at<float>(kDst) + tile.first[kBatch] * steps[0] +
                            channel * steps[1] + tile.first[kDepth] * steps[2] +
                            tile.first[kHeight] * steps[3] + tile.first[kWidth],
                        steps[3])
                  : Block::Of(tile.at<float>(kResults), patch_.pitch);
      for (int64_t y = 0; y < tile.count[kHeight]; ++y) {
        const float* const from =
            tile.at<float>(kPatch) + y * window.strides[1] * patch_.row;
        float* const to = results.At(y, 0).floats();
        if (pools())
          Pool(tile, y, from, to);
        else
          kernels::WeighLines(from, taps_,
                              tile.at<float>(kWeights) + channel * taps_.size(),
                              some, tile.count[kWidth], to, step);
      }
      for (int64_t i = 0; i < some && !(in_dst_ && links_.empty()); ++i)
        Finish(tile, channel + i, results.At(0, i * step));
    }
  }

 private:
  bool pools() const { return algorithm_ != Algorithm::kNone; }

  void Finish(const plan::Tile& tile, int64_t channel,
              const Block& results) const {
    results_.ForEachRun(&tile.places[kDst],
                        ((tile.first[kBatch] * dims_[1] + channel) * dims_[2] +
                         tile.first[kDepth]) *
                                dims_[3] +
                            tile.first[kHeight],
                        tile.count[kHeight], tile.first[kWidth],
                        [&](const Block* blocks, int64_t done, int64_t rows) {
                          ApplyChain(results.At(done, 0), links_, blocks + 1,
                                     blocks[0], rows, tile.count[kWidth]);
                        });
  }

  void CopyIn(const plan::Tile& tile) const {
    const Window& window = patch_.window;
    const auto& steps = image_.view.strides;
    Box first;
    Box reach;
    bool padded = false;
    for (int dim = 0; dim < 3; ++dim) {
      first[dim] = window.At(dim, tile.first[kDepth + dim], 0);
      reach[dim] = patch_.Reach(dim, tile.count[kDepth + dim]);
      padded |= first[dim] < 0 || first[dim] + reach[dim] > image_.size[dim];
    }
    float* const patch = tile.at<float>(kPatch);
    if (padded) {
      const float padding = algorithm_ == Algorithm::kMaxPool ? -INFINITY : 0;
      Copy({DataType::kF32, Block::Of(&padding, 0).data, 0, 0},
           Block::Of(patch, 0), 1, patch_.inputs * patch_.plane);
    }
    const auto [front, back] = Inside(first[0], 1, reach[0], image_.size[0]);
    const auto [top, bottom] = Inside(first[1], 1, reach[1], image_.size[1]);
    const int64_t stride = window.strides[2];
    for (int64_t x = 0; x < std::min(stride, patch_.Reach(2, 1)); ++x) {
      const auto [left, right] = Inside(
          first[2] + x, stride, CeilDiv(reach[2] - x, stride), image_.size[2]);
      for (int64_t input = 0; input < patch_.inputs; ++input) {
        for (int64_t z = front; z < back; ++z) {
          const int64_t offset =
              tile.first[kBatch] * steps[0] +
              (tile.first[kGroup] * patch_.inputs + input) * steps[1] +
              (first[0] + z) * steps[2] + (first[1] + top) * steps[3] +
              (first[2] + x + left * stride) * steps[4];
          Copy({image_.view.type,
                tile.at(kSrc) + offset * ByteWidth(image_.view.type), steps[3],
                stride * steps[4]},
               Block::Of(patch + input * patch_.plane + z * patch_.slice +
                             top * patch_.row + x * patch_.pitch + left,
                         patch_.row),
               bottom - top, right - left);
        }
      }
    }
  }

  // Down the window first, and then across it.
  void Pool(const plan::Tile& tile, int64_t y, const float* from,
            float* to) const {
    const Window& window = patch_.window;
    const int64_t count = tile.count[kWidth];
    float* const line = tile.at<float>(kLine);
    const bool flat = taps_.size() == 1;
    if (algorithm_ == Algorithm::kMaxPool) {
      if (!flat) kernels::GreatestOfLines(from, taps_, patch_.row, line);
      return kernels::GreatestOfLines(flat ? from : line, across_, count, to);
    }
    const auto counted = [&](int dim, int64_t result) {
      if (algorithm_ != Algorithm::kAveragePool)
        return static_cast<float>(window.taps[dim]);
      const auto [begin, end] =
          Inside(window.At(dim, tile.first[kDepth + dim] + result, 0),
                 window.dilations[dim], window.taps[dim], image_.size[dim]);
      return static_cast<float>(end - begin);
    };
    const auto taps = static_cast<float>(window.taps[2]);
    if (!flat) kernels::AddLines(from, taps_, 1, patch_.row, line);
    kernels::AddLines(flat ? from : line, across_,
                      1 / (counted(0, 0) * counted(1, y) * taps), count, to);
    // The windows that reach past either edge.
    const int64_t begin =
        Inside(window.At(2, tile.first[kWidth], 0), window.strides[2], count, 0)
            .first;
    const int64_t end =
        Inside(window.At(2, tile.first[kWidth], window.taps[2] - 1),
               window.strides[2], count, image_.size[2])
            .second;
    for (int64_t x = 0; x < begin; ++x) to[x] *= taps / counted(2, x);
    for (int64_t x = std::max(begin, end); x < count; ++x)
      to[x] *= taps / counted(2, x);
  }

  PlanePatch patch_;
  PaddedImage image_;
  // Of a pooling.
  Algorithm algorithm_;
  Dims dims_;
  // Of each group.
  int64_t outputs_;
  decltype(Chain::links) links_;
  View dst_;
  // Whether the results go straight there.
  bool in_dst_;
  Walk results_;
  // Where each tap's line starts in a row of the patch, and in the whole patch.
  // For a pooling, the latter has only the first tap of each row.
  std::vector<int64_t> across_;
  std::vector<int64_t> taps_;
};

int64_t InputsOf(const Signature& op) {
  return op.kind == OpKind::kPooling ? 1 : Filter(op).inputs;
}

void AddPhase(const Signature& op, const Phase& phase, const Place& weights,
              Plan& plan) {
  Chain chain = op.kind == OpKind::kPooling
                    ? FinishImage(op)
                    : ChainAfterSums(op, /*has_bias=*/false);
  const View dst = phase.Narrow(op, chain);
  const auto views = ViewsOf({dst}, chain);
  const PlanePatch patch(phase, InputsOf(op));
  Planes planes(op, phase, patch, chain, views);
  const Dims dims = phase.DimsIn(op);
  plan::Loop& loop = plan.loops.emplace_back(plan::Loop{
      .axes = {{dims[0]},
               {planes.groups()},
               {dims[2]},
               {dims[3], patch.height},
               {dims[4], patch.width}},
      .threads = ThreadsFor(
          ElementCount(dims) * (1 + phase.window.count() * patch.inputs / 4),
          plan)});
  const auto reserve = [&](int64_t floats) {
    return Reserve(loop, (floats + kernels::kLineSlack) * sizeof(float));
  };
  Places places = {reserve(patch.inputs * patch.plane), reserve(patch.row),
                   reserve(planes.waiting() * patch.height * patch.pitch),
                   PlaceOf(op, Arg::kSrc), weights};
  for (const View& view : views) places.push_back(view.place);
  loop.steps.push_back(
      {.places = std::move(places), .code = std::move(planes)});
  plan.footprint.bytes += phase.window.count() * patch.inputs * sizeof(int64_t);
}

bool Suits(const Request& request) {
  const Signature& op = request.op;
  const int64_t lanes = kernels::Lanes();
  const int64_t channels = request[Arg::kDst].dims[1];
  const bool few = channels < std::max<int64_t>(lanes, 8);
  if (!IsFloat(request[Arg::kSrc].type) ||
      SizeOf(request[Arg::kDst])[2] < lanes ||
      std::ranges::any_of(op.operands, IsBlocked, &Operand::desc))
    return false;
  // Planes are copied quickly where they already lie so.
  const bool planar =
      PaddedImage(op).view.strides[4] == 1 &&
      View(op, Arg::kDst).strides[request[Arg::kDst].dims.size() - 1] == 1;
  if (op.kind == OpKind::kPooling)
    return few && (planar || 4 * channels <= lanes);
  if (op.Find(Arg::kSrcZeroPoint) != nullptr) return false;
  const Filter filter(op);
  // Each phase copies the pixels again, and writes its results one by one.
  constexpr int64_t kLongestStride = 2;
  if (op.kind == OpKind::kDeconvolution &&
      BoxOf(op.strides, 1)[2] > kLongestStride)
    return false;
  if (!planar) return 4 * channels <= lanes && filter.inputs < lanes;
  // Of a group. With more on both sides, the products repay turning the planes,
  // as layer_search.py shows.
  constexpr int64_t kNarrow = 8;
  const bool narrow =
      filter.inputs <= kNarrow ||
      (filter.outputs <= kNarrow && filter.inputs <= 4 * kNarrow);
  return (few && 2 * filter.outputs <= lanes) ||
         (narrow && SizeOf(request[Arg::kDst])[2] >= 2 * lanes);
}

}  // namespace

absl::StatusOr<Offer> Propose(const Request& request) {
  const Signature& op = request.op;
  const bool pools = op.kind == OpKind::kPooling;
  if ((!pools && op.kind != OpKind::kConvolution &&
       op.kind != OpKind::kDeconvolution) ||
      !Suits(request))
    return NotMine();
  RETURN_IF_ERROR(CheckReadable(request));
  ASSIGN_OR_RETURN(Phases phases,
                   pools ? Phases{Phase::Whole(op, BoxOf(op.kernel, 1))}
                         : PhasesOf(request));
  // A window that skips most pixels would need a large patch.
  constexpr double kMostPatch = 1 << 21;
  for (const Phase& phase : phases) {
    const Window& window = phase.window;
    auto floats = static_cast<double>(InputsOf(op));
    for (int dim = 0; dim < 3; ++dim) {
      const int64_t results =
          std::min(phase.results[dim], Box{1, 2 * window.taps[1], 128}[dim]);
      floats *= static_cast<double>(
          std::max<int64_t>(results, dim == 2 ? 16 : 1) * window.strides[dim] +
          (window.taps[dim] - 1) * window.dilations[dim]);
    }
    if (floats > kMostPatch) return NotMine();
  }
  return Offer{
      1, [pools, phases = std::move(phases)](const Request& asked, Plan& plan) {
        AddName(plan, "loops:planes");
        const auto add = [&](const Phase& phase, const Place& weights) {
          AddPhase(asked.op, phase, weights, plan);
        };
        if (!pools)
          return AddPhases(asked.op, phases, Filters::kOutputsFirst, add, plan);
        add(phases[0], {});
        return absl::OkStatus();
      }};
}

}  // namespace primcache::strategies::planes
