// A dense 3x3 convolution by Winograd's method: tiles of the image are
// transformed to points, each point has a product of its own, and those are
// transformed back. A tile of 4x4 results takes a quarter of the usual
// products.

#include "kernels/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/products.h"
#include "kernels/rows.h"
#include "ops/check.h"
#include "signature/errors.h"
#include "signature/layout.h"
#include "strategies/blocks.h"
#include "strategies/filters.h"
#include "strategies/prepared.h"
#include "strategies/strategy.h"
#include "strategies/window_rows.h"

namespace primcache::strategies::winograd {
namespace {

using kernels::Block;

// Neighbours in one row of tiles, from the result at `y` and `x` on.
struct Run {
  int64_t item;
  int64_t y;
  int64_t x;
  int64_t count;
  // Whether the image has all of their pixels.
  bool inside;
};

struct Tiles {
  Tiles(const Request& request)
      : side(WinogradTile(request)),
        filter(request.op),
        window(request.op, filter.taps),
        image(request.op),
        results(SizeOf(request[Arg::kDst])),
        down(Count(results[1], side)),
        across(Count(results[2], side)),
        count(request[Arg::kDst].dims[0] * down * across),
        most(std::max<int64_t>(
            2048 / (side * std::max(filter.inputs, filter.outputs)),
            16 / side)) {}

  int64_t points() const { return int64_t{side + 2} * (side + 2); }

  // Calls visit(a run, the tiles before it) for a loop's tiles. A tile has
  // `reach` pixels each way, and starts `padding` before its first result. Runs
  // end at the edges of an image of `size`, unless all are to be copied.
  void ForEachRun(const plan::Tile& tile, const Box& size, const Box& padding,
                  int64_t reach, bool copies,
                  absl::FunctionRef<void(const Run&, int64_t)> visit) const {
    const int64_t first_inside = Count(padding[2], side);
    const int64_t end_inside = (size[2] + padding[2] - reach + side) / side;
    for (int64_t done = 0; done < tile.count[0];) {
      const int64_t line = (tile.first[0] + done) / across;
      const int64_t column = (tile.first[0] + done) % across;
      const int64_t y = line % down * side;
      const bool fits = !copies && y >= padding[1] &&
                        y - padding[1] + reach <= size[1] &&
                        column < end_inside;
      const int64_t end =
          !fits ? across
                : std::min(across,
                           column < first_inside ? first_inside : end_inside);
      const Run run = {line / down, y, column * side,
                       std::min({most, end - column, tile.count[0] - done}),
                       fits && column >= first_inside};
      visit(run, done);
      done += run.count;
    }
  }

  int side;
  Filter filter;
  Window window;
  PaddedImage image;
  Box results;
  int64_t down;
  int64_t across;
  int64_t count;
  // The longest run, whose pixels stay in the nearest cache.
  int64_t most;
};

bool IsChannelsLastFloats(const View& view) {
  return view.type == DataType::kF32 && view.strides[1] == 1 && view.run == 1;
}

float* PixelOf(const View& view, float* start, int64_t item, int64_t y,
               int64_t x) {
  return start + item * view.strides[0] + y * view.strides[3] +
         x * view.strides[4];
}

End ToPoints(const Tiles& tiles) {
  const int64_t channels = tiles.filter.inputs;
  const int side = tiles.side;
  const auto code = [=](const plan::Tile& tile) {
    const View& src = tiles.image.view;
    const Box& padding = tiles.window.padding;
    tiles.ForEachRun(
        tile, tiles.image.size, padding, side + 2, !IsChannelsLastFloats(src),
        [&](const Run& run, int64_t done) {
          const int64_t width = run.count * side + 2;
          const Box at = {0, run.y - padding[1], run.x - padding[2]};
          float* const points =
              tile.at<float>(0) + done * tiles.points() * channels;
          if (run.inside)
            return kernels::PixelsToPoints(
                {side, run.count, channels,
                 PixelOf(src, tile.at<float>(2), run.item, at[1], at[2]),
                 src.strides[3], src.strides[4], points});
          for (int y = 0; y < side + 2; ++y)
            tiles.image.CopyLine(
                tile.at(2), run.item, {0, at[1] + y, at[2]}, 1, width, 0,
                channels,
                Block::Of(tile.at<float>(1) + y * width * channels, channels));
          kernels::PixelsToPoints({side, run.count, channels, tile.at<float>(1),
                                   width * channels, channels, points});
        });
  };
  return {.row_bytes = tiles.points() * channels * sizeof(float),
          .step = {.places = {tiles.image.view.place}, .code = code},
          .room_bytes =
              (side + 2) * (tiles.most * side + 2) * channels * sizeof(float)};
}

// Transforms the sums back, and finishes them.
class ToPixels {
 public:
  // After the block and the room.
  enum Position { kSrc = 2, kWeights, kBias, kDst };

  ToPixels(const Signature& op, const Tiles& tiles, Chain chain)
      : tiles_(tiles),
        bounds_(chain.TakeBounds()),
        links_(chain.links),
        views_(ViewsOf({AsVolume(View(op, Arg::kDst), 4)}, chain)),
        pixels_({op.Find(Arg::kDst)->dims[0], tiles.filter.outputs, 1,
                 tiles.results[1], tiles.results[2]},
                {0, 2, 3, 4}, 1, views_),
        weights_(tiles.filter.ViewOf(*op.Find(Arg::kWeights), {})),
        has_bias_(HasPlainBias(op)),
        copies_(!IsChannelsLastFloats(views_[0]) || ops::Accumulates(op)) {}

  const std::vector<View>& views() const { return views_; }

  void operator()(const plan::Tile& tile) const {
    tiles_.ForEachRun(
        tile, tiles_.results, {}, tiles_.side, copies_,
        [&](const Run& run, int64_t done) { Finish(tile, run, done); });
  }

 private:
  void Finish(const plan::Tile& tile, const Run& run, int64_t done) const {
    const int64_t channels = tiles_.filter.outputs;
    const View& dst = views_[0];
    kernels::TileRun sums = {
        tiles_.side,
        run.count,
        channels,
        tile.at<float>(1),
        run.count * tiles_.side * channels,
        channels,
        tile.at<float>(0) + done * tiles_.points() * channels};
    if (run.inside) {
      sums.pixels = PixelOf(dst, tile.at<float>(kDst), run.item, run.y, run.x);
      sums.row_step = dst.strides[3];
      sums.step = dst.strides[4];
    }
    const bool finite = PointsToPixels(
        sums, has_bias_ ? tile.at<float>(kBias) : nullptr, bounds_);
    if (finite && run.inside && links_.empty()) return;
    const int64_t width =
        std::min(run.count * tiles_.side, tiles_.results[2] - run.x);
    for (int64_t y = run.y;
         y < std::min(run.y + tiles_.side, tiles_.results[1]); ++y) {
      const Block line =
          Block::Of(sums.pixels + (y - run.y) * sums.row_step, sums.step);
      for (int64_t x = 0; !finite && x < width; ++x)
        SumDirectly(tile, run.item, y, run.x + x, line.At(x, 0).floats());
      pixels_.ForEachRun(
          &tile.places[kDst],
          (run.item * tiles_.results[1] + y) * tiles_.results[2] + run.x, width,
          0, [&](const Block* blocks, int64_t first, int64_t rows) {
            ApplyChain(line.At(first, 0), links_, blocks + 1, blocks[0], rows,
                       channels);
          });
    }
  }

  // The transforms would spread a NaN or an infinity over its whole tile.
  void SumDirectly(const plan::Tile& tile, int64_t item, int64_t y, int64_t x,
                   float* to) const {
    const int64_t inputs = tiles_.filter.inputs;
    std::vector<float> under(9 * inputs);
    for (int line = 0; line < 3; ++line)
      tiles_.image.CopyLine(
          tile.at(kSrc), item,
          {0, tiles_.window.At(1, y, line), tiles_.window.At(2, x, 0)}, 1, 3, 0,
          inputs, Block::Of(&under[3 * inputs * line], inputs));
    const bool has_nan = std::ranges::any_of(
        under, [](float value) { return std::isnan(value); });
    const auto& steps = weights_.strides;
    std::vector<float> filter(has_nan ? 0 : under.size());
    for (int64_t output = 0; output < tiles_.filter.outputs; ++output) {
      for (int line = 0; line < 3 && !has_nan; ++line)
        Copy({weights_.type,
              tile.at(kWeights) + (output * steps[1] + line * steps[4]) *
                                      ByteWidth(weights_.type),
              steps[5], steps[2]},
             Block::Of(&filter[3 * inputs * line], inputs), 3, inputs);
      const double sum =
          std::transform_reduce(filter.begin(), filter.end(), under.begin(),
                                has_nan     ? NAN
                                : has_bias_ ? tile.at<float>(kBias)[output]
                                            : 0.0);
      to[output] =
          std::clamp(static_cast<float>(sum), bounds_.least, bounds_.most);
    }
  }

  Tiles tiles_;
  kernels::Bounds bounds_;
  decltype(Chain::links) links_;
  std::vector<View> views_;
  Walk pixels_;
  View weights_;
  bool has_bias_;
  bool copies_;
};

// The floats in one point's packed matrix.
int64_t MatrixSize(const Filter& filter) {
  const int64_t width = kernels::PanelWidth(filter.outputs);
  return Count(filter.outputs, width) * width * filter.inputs;
}

// A packed matrix for each point.
Place AddPoints(const Signature& op, const Tiles& tiles, Plan& plan) {
  const TensorDesc& given = *op.Find(Arg::kWeights);
  const int64_t width = kernels::PanelWidth(tiles.filter.outputs);
  const auto make = [width, type = given.type, side = tiles.side,
                     filter = tiles.filter,
                     steps = tiles.filter.ViewOf(given, {}).strides](
                        const void* weights, void* points) {
    const Block all = {type,
                       static_cast<std::byte*>(const_cast<void*>(weights)),
                       steps[2], steps[1]};
    auto* to = static_cast<float*>(points);
    for (int64_t output = 0; output < filter.outputs; output += width) {
      std::vector<float> taps(9 * width);
      for (int64_t input = 0; input < filter.inputs; ++input, to += width) {
        for (int line = 0; line < 3; ++line)
          Copy({type,
                all.At(input, output).data + line * steps[4] * ByteWidth(type),
                steps[5], steps[1]},
               Block::Of(&taps[3 * width * line], width), 3,
               std::min(width, filter.outputs - output));
        kernels::FiltersToPoints(side, taps.data(), width, to,
                                 MatrixSize(filter));
      }
    }
  };
  return AddPrepared(
      op,
      plan::Preparation::Of({absl::StrCat(tiles.points(), " points in panels ",
                                          width, " wide of ", ToString(given)),
                             SpanBytes(given), make}),
      {DataType::kF32, {tiles.points() * MatrixSize(tiles.filter)}}, plan);
}

// The most tiles that are multiplied together.
constexpr int64_t kMostTiles = 48;

// Takes the tiles' points, the weights and the sums. Its axes are the tiles and
// the points.
plan::Step Products(const Tiles& tiles, const Places& places) {
  const auto code = [points = tiles.points(), inputs = tiles.filter.inputs,
                     outputs = tiles.filter.outputs,
                     size = MatrixSize(tiles.filter),
                     width = kernels::PanelWidth(tiles.filter.outputs)](
                        const plan::Tile& tile) {
    std::array<const float*, kMostTiles> from;
    std::array<float*, kMostTiles> to;
    for (int64_t point = tile.first[1]; point < tile.first[1] + tile.count[1];
         ++point) {
      for (int64_t i = 0; i < tile.count[0]; ++i) {
        from[i] = tile.at<float>(0) + (i * points + point) * inputs;
        to[i] = tile.at<float>(2) + (i * points + point) * outputs;
      }
      for (int64_t output = 0; output < outputs; output += width)
        kernels::MultiplyRows(
            std::span(from).first(tile.count[0]),
            kernels::Scatter::Dense(inputs),
            {tile.at<float>(1) + point * size + output * inputs, width, output,
             std::min(width, outputs - output)},
            to.data());
    }
  };
  return {.places = places, .code = code};
}

absl::Status Build(const Request& request, Plan& plan) {
  const Signature& op = request.op;
  const Tiles tiles(request);
  const Filter& filter = tiles.filter;
  const Place weights = AddPoints(op, tiles, plan);
  ToPixels finish(op, tiles, ChainAfterSums(op, HasPlainBias(op)));
  Places places = {{},
                   AddAsGiven(op, 1, plan),
                   PlaceOf(op, HasPlainBias(op) ? Arg::kBias : Arg::kSrc)};
  for (const View& view : finish.views()) places.push_back(view.place);
  const End in = ToPoints(tiles);
  const End out = {
      .row_bytes = tiles.points() * filter.outputs * sizeof(float),
      .step = {.places = std::move(places), .code = std::move(finish)},
      .room_bytes = tiles.most * tiles.side * tiles.side * filter.outputs *
                    sizeof(float)};
  const int64_t products = tiles.points() * MatrixSize(filter);
  const int threads = ThreadsFor(tiles.count * products / 16, plan);
  // Weights that leave a core's cache are read again for each block of tiles,
  // so those are large. Otherwise a block's points should stay.
  const bool large = products > 1 << 18;
  const int64_t most = large ? kMostTiles : kMostTiles / 2;
  plan::Loop loop = {.threads = threads};
  if (large && threads > 1 && tiles.count < threads * kMostTiles) {
    // Threads share out the points, so that each reads only its own weights.
    const Place points = ReserveRows(in, 0, tiles.count, plan);
    const Place sums = ReserveRows(out, 0, tiles.count, plan);
    AddLoop(in, points, 0, tiles.count, plan);
    loop.axes = {{tiles.count, EvenTile(tiles.count, most, 1)},
                 {tiles.points(), 1}};
    loop.steps = {Products(tiles, {points, weights, sums})};
    plan.loops.push_back(std::move(loop));
    AddLoop(out, sums, 0, tiles.count, plan);
  } else {
    const int64_t size = EvenTile(tiles.count, most, threads);
    loop.axes = {{tiles.count, size}, {tiles.points(), tiles.points()}};
    const Place points = Reserve(loop, size * in.row_bytes);
    const Place sums = Reserve(loop, size * out.row_bytes);
    AddStep(in, points, loop);
    loop.steps.push_back(Products(tiles, {points, weights, sums}));
    AddStep(out, sums, loop);
    plan.loops.push_back(std::move(loop));
  }
  AddName(plan, "loops:winograd");
  return absl::OkStatus();
}

absl::StatusOr<Offer> OfferWinograd(const Request& request) {
  if (request.op.kind != OpKind::kConvolution || WinogradTile(request) == 0)
    return NotMine();
  RETURN_IF_ERROR(CheckImages(request));
  const Tiles tiles(request);
  // In products for each pair of channels. Transforming a point of one channel
  // takes as long as 12, and reading a weight as long as 12 rows' use of it.
  // Our loop reads while it multiplies.
  const auto inputs = static_cast<double>(tiles.filter.inputs);
  const auto outputs = static_cast<double>(tiles.filter.outputs);
  const double own = static_cast<double>(tiles.points()) *
                     std::max(12.0, static_cast<double>(tiles.count) *
                                        (1 + 12 / inputs + 12 / outputs));
  return Offer{own / (9 * (12 + static_cast<double>(
                                    ElementCount(request[Arg::kDst].dims)) /
                                    outputs)),
               Build};
}

}  // namespace

extern const Strategy kStrategy = {"winograd", Strategy::kShared, 0,
                                   OfferWinograd};

}  // namespace primcache::strategies::winograd
