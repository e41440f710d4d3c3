// A convolution or a deconvolution of floats, on our own loop. That reads the
// pixels where they lie. For oneDNN they would first be copied, which for few
// outputs takes as long as the products.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/products.h"
#include "signature/errors.h"
#include "strategies/phases.h"
#include "strategies/window_rows.h"

namespace primcache::strategies::pixel_products {
namespace {

// The most results in a tile.
constexpr int64_t kPixels = 96;

// The rows of a product, and where their sums go.
struct Rows {
  void Add(const float* row, int64_t step, float* sums, int64_t outputs,
           int64_t more) {
    for (int64_t i = 0; i < more; ++i, ++count) {
      from[count] = row + i * step;
      to[count] = sums + i * outputs;
    }
  }
  void Multiply(const kernels::Scatter& scatter,
                const kernels::Panel& panel) const {
    MultiplyRows(std::span(from).first(count), scatter, panel, to.data());
  }

  std::array<const float*, kPixels> from;
  std::array<float*, kPixels> to;
  int64_t count = 0;
};

// Its axes are the results and the outputs. A window that reaches past the
// image is copied first.
class Multiplier {
 public:
  enum Position { kCopies, kRoom, kSrc, kWeights, kBias, kSums };

  Multiplier(const Signature& op, const Phase& phase, const End& rows,
             kernels::Bounds bounds);

  bool copies() const {
    return begin_ != Box{} ||
           !std::ranges::equal(end_, results_, std::greater_equal());
  }

  void operator()(const plan::Tile& tile) const {
    Rows in_place;
    Rows copied;
    for (int64_t done = 0; done < tile.count[0];)
      done += AddRun(tile, done, in_place, copied);
    const int64_t end = tile.first[1] + tile.count[1];
    for (int64_t output = tile.first[1]; output < end; output += width_) {
      const kernels::Panel panel = {tile.at<float>(kWeights) + output * inputs_,
                                    width_,
                                    output,
                                    std::min(width_, end - output),
                                    has_bias_ ? tile.at<float>(kBias) : nullptr,
                                    bounds_};
      in_place.Multiply({offsets_, length_, steps_[1]}, panel);
      copied.Multiply(kernels::Scatter::Dense(inputs_), panel);
    }
  }

 private:
  // Adds neighbours in a line to one of the two, and returns how many.
  int64_t AddRun(const plan::Tile& tile, int64_t done, Rows& in_place,
                 Rows& copied) const;

  decltype(View::strides) steps_;
  Window window_;
  Box results_;
  int64_t outputs_;
  int64_t width_;
  // In a window.
  int64_t inputs_;
  bool has_bias_;
  kernels::Bounds bounds_;
  decltype(plan::Step::code) copy_;
  // A window's runs of inputs, in the image.
  absl::InlinedVector<int64_t, 9> offsets_;
  int64_t length_ = 0;
  // The results whose windows are read in place.
  Box begin_ = {};
  Box end_ = {};
};

Multiplier::Multiplier(const Signature& op, const Phase& phase, const End& rows,
                       kernels::Bounds bounds)
    : window_(phase.window),
      results_(phase.results),
      outputs_(Filter(op).outputs),
      width_(kernels::PanelWidth(outputs_)),
      inputs_(static_cast<int64_t>(rows.row_bytes / sizeof(float))),
      has_bias_(HasPlainBias(op)),
      bounds_(bounds),
      copy_(rows.step.code) {
  // Each channel that lies apart takes a cache line.
  constexpr int64_t kMostApart = 16;
  const PaddedImage image(op);
  const int64_t channels = inputs_ / window_.count();
  steps_ = image.view.strides;
  if (channels == 1) steps_[1] = 1;
  if (image.view.type != DataType::kF32 || image.view.run > 1 ||
      (steps_[1] > 1 && channels > kMostApart))
    return;
  const Box& taps = window_.taps;
  const Box& dilations = window_.dilations;
  const int64_t joined =
      steps_[1] == 1 && dilations[2] * steps_[4] == channels ? taps[2] : 1;
  length_ = joined * channels;
  for (int64_t tap = 0; tap < window_.count(); tap += joined)
    offsets_.push_back(tap / taps[2] / taps[1] * dilations[0] * steps_[2] +
                       tap / taps[2] % taps[1] * dilations[1] * steps_[3] +
                       tap % taps[2] * dilations[2] * steps_[4]);
  for (int dim = 0; dim < 3; ++dim) {
    const auto results_in = [&](int64_t pixels) {
      return Count(std::max<int64_t>(pixels, 0), window_.strides[dim]);
    };
    begin_[dim] = results_in(window_.padding[dim]);
    end_[dim] = results_in(image.size[dim] - window_.At(dim, 0, taps[dim] - 1));
  }
}

int64_t Multiplier::AddRun(const plan::Tile& tile, int64_t done, Rows& in_place,
                           Rows& copied) const {
  const int64_t first = tile.first[0] + done;
  const int64_t line = first / results_[2];
  const Box at = {line / results_[1] % results_[0], line % results_[1],
                  first % results_[2]};
  const auto fits = [&](int dim) {
    return at[dim] >= begin_[dim] && at[dim] < end_[dim];
  };
  const bool line_fits = fits(0) && fits(1) && at[2] < end_[2];
  const int64_t end = !line_fits ? results_[2] : fits(2) ? end_[2] : begin_[2];
  const int64_t count =
      std::min({end - at[2], results_[2] - at[2], tile.count[0] - done});
  float* const sums = tile.at<float>(kSums) + done * outputs_;
  if (line_fits && fits(2)) {
    int64_t offset = line / results_[1] / results_[0] * steps_[0];
    for (int dim = 0; dim < 3; ++dim)
      offset += window_.At(dim, at[dim], 0) * steps_[2 + dim];
    in_place.Add(tile.at<float>(kSrc) + offset, window_.strides[2] * steps_[4],
                 sums, outputs_, count);
  } else {
    float* const rows = tile.at<float>(kCopies) + copied.count * inputs_;
    std::byte* const places[] = {reinterpret_cast<std::byte*>(rows),
                                 tile.at(kRoom), tile.at(kSrc)};
    copy_({places, &first, &count});
    copied.Add(rows, inputs_, sums, outputs_, count);
  }
  return count;
}

void AddPhase(const Signature& op, const Phase& phase, Filters& filters,
              Plan& plan) {
  const bool has_bias = HasPlainBias(op);
  Chain chain = ChainAfterSums(op, has_bias);
  const End in = GatherWindows(op, phase.window, phase.results, DataType::kF32);
  Multiplier multiplier(op, phase, in, chain.TakeBounds());
  const View dst = phase.Narrow(op, chain);
  const End out =
      FinishRows(phase.DimsIn(op), {0, 2, 3, 4}, 1, DataType::kF32, chain, dst);
  const Place weights =
      filters.Add(phase.taps, Filters::kPanels, DataType::kF32);
  const int64_t pixels = phase.PixelsIn(op);
  const int64_t outputs = Filter(op).outputs;
  const int64_t width = kernels::PanelWidth(outputs);
  const int threads = ThreadsFor(pixels * std::max(outputs, width) *
                                     static_cast<int64_t>(in.row_bytes) / 64,
                                 plan);
  // With fewer pixels than outputs, threads share out the weights, so that each
  // reads only its own.
  const int64_t share =
      pixels < outputs ? width * Count(outputs, width * threads) : outputs;
  const bool splits = share < outputs;
  const int64_t size =
      EvenTile(pixels, kPixels, Count(threads, Count(outputs, share)));
  plan::Loop loop = {.axes = {{pixels, size}, {outputs, share}},
                     .threads = threads};
  const Place sums = out.own  ? *out.own
                     : splits ? ReserveRows(out, 0, pixels, plan)
                              : Reserve(loop, size * out.row_bytes);
  loop.steps.push_back(
      {.places = {Reserve(loop, multiplier.copies() ? size * in.row_bytes : 0),
                  Reserve(loop, in.room_bytes), PlaceOf(op, Arg::kSrc), weights,
                  PlaceOf(op, has_bias ? Arg::kBias : Arg::kSrc), sums},
       .code = std::move(multiplier)});
  const bool finishes = !out.own || out.always;
  if (finishes && !splits) AddStep(out, sums, loop);
  plan.loops.push_back(std::move(loop));
  if (finishes && splits) AddLoop(out, sums, 0, pixels, plan);
}

absl::StatusOr<Offer> OfferPixelProducts(const Request& request) {
  if (!IsForOwnProducts(request)) return NotMine();
  ASSIGN_OR_RETURN(std::vector<Phase> phases, PhasesOf(request));
  // With few outputs, each input that is read serves few products.
  return Offer{Filter(request.op).outputs < 16 ? 1.3 : 1,
               [phases = std::move(phases)](const Request& asked, Plan& plan) {
                 Filters filters(asked.op, plan);
                 for (const Phase& phase : phases) {
                   phase.window.count() > 0
                       ? AddPhase(asked.op, phase, filters, plan)
                       : phase.AddWithoutTaps(asked.op, plan);
                 }
                 AddName(plan, "loops:convolution");
                 return absl::OkStatus();
               }};
}

}  // namespace

extern const Strategy kStrategy = {"pixel_products", Strategy::kShared, 1,
                                   OfferPixelProducts};

}  // namespace primcache::strategies::pixel_products
