#include "tiling/own_products.h"
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include "kernels/width.h"
#include "tiling/blocks.h"
#include "tiling/float_types.h"
#include "tiling/matrices.h"
#include "tiling/packed_filters.h"
#include "tiling/window_rows.h"

namespace primcache::tiling {

namespace {

using kernels::Block;

// Finds the windows of a convolution. One that reaches past the image is
// copied.
class WindowFinder {
 public:
  WindowFinder(const Signature& op, const Phase& phase, RowSource& source);

  void operator()(RowSource::Memory& memory, int64_t first, int64_t count,
                  const float** rows) const {
    for (int64_t done = 0; done < count;)
      done += FindRun(memory, first + done, count - done, rows + done);
  }

 private:
  // Finds up to `most` neighbours in a line, and returns how many.
  int64_t FindRun(RowSource::Memory& memory, int64_t first, int64_t most,
                  const float** rows) const;

  decltype(View::strides) steps_;
  Window window_;
  Box results_;
  int64_t inputs_;
  plan::Code copy_;
  // The results whose windows are read in place.
  Box begin_ = {};
  Box end_ = {};
};

WindowFinder::WindowFinder(const Signature& op, const Phase& phase,
                           RowSource& source)
    : window_(phase.window), results_(phase.results) {
  // Each channel that lies apart takes a cache line.
  constexpr int64_t kMostApart = 16;
  RowStage gathered = GatherWindows(op, window_, results_, 1, DataType::kF32);
  copy_ = std::move(gathered.step.code);
  source.inputs = inputs_ =
      static_cast<int64_t>(gathered.row_bytes / sizeof(float));
  source.room_bytes = gathered.room_bytes;
  source.copies = true;
  const PaddedImage image(op);
  const Filter filter(op);
  const int64_t channels = filter.inputs;
  steps_ = image.view.strides;
  source.step = filter.groups * channels == 1 ? 1 : steps_[1];
  if (image.view.type != DataType::kF32 || image.view.run > 1 ||
      (source.step != 1 &&
       (channels > kMostApart || HasFewOutputs(filter, phase.taps))))
    return;
  const Box& taps = window_.taps;
  const Box& dilations = window_.dilations;
  const int64_t joined =
      source.step == 1 && dilations[2] * steps_[4] == channels ? taps[2] : 1;
  source.length = joined * channels;
  source.offsets.clear();
  for (int64_t tap = 0; tap < window_.count(); tap += joined)
    source.offsets.push_back(
        tap / taps[2] / taps[1] * dilations[0] * steps_[2] +
        tap / taps[2] % taps[1] * dilations[1] * steps_[3] +
        tap % taps[2] * dilations[2] * steps_[4]);
  source.in_place = 1;
  for (int dim = 0; dim < 3; ++dim) {
    const auto results_in = [&](int64_t pixels) {
      return CeilDiv(std::max<int64_t>(pixels, 0), window_.strides[dim]);
    };
    begin_[dim] = results_in(window_.padding[dim]);
    end_[dim] = results_in(image.size[dim] - window_.At(dim, 0, taps[dim] - 1));
    source.in_place *=
        static_cast<double>(std::max<int64_t>(
            std::min(end_[dim], results_[dim]) - begin_[dim], 0)) /
        static_cast<double>(std::max<int64_t>(results_[dim], 1));
  }
  source.copies = begin_ != Box{} ||
                  !std::ranges::equal(end_, results_, std::greater_equal());
}

int64_t WindowFinder::FindRun(RowSource::Memory& memory, int64_t first,
                              int64_t most, const float** rows) const {
  const int64_t line = first / results_[2];
  const Box at = {line / results_[1] % results_[0], line % results_[1],
                  first % results_[2]};
  const auto fits = [&](int dim) {
    return at[dim] >= begin_[dim] && at[dim] < end_[dim];
  };
  const bool line_fits = fits(0) && fits(1) && at[2] < end_[2];
  const int64_t end = !line_fits ? results_[2] : fits(2) ? end_[2] : begin_[2];
  const int64_t count = std::min({end - at[2], results_[2] - at[2], most});
  const float* row = memory.copies;
  int64_t step = inputs_;
  if (line_fits && fits(2)) {
    int64_t offset = line / results_[1] / results_[0] * steps_[0];
    for (int dim = 0; dim < 3; ++dim)
      offset += window_.At(dim, at[dim], 0) * steps_[2 + dim];
    row = reinterpret_cast<float*>(memory.src) + offset;
    step = window_.strides[2] * steps_[4];
  } else {
    RowStage::Gather(copy_, memory.src, first, count, memory.copies,
                     memory.room);
    memory.copies += count * inputs_;
  }
  for (int64_t i = 0; i < count; ++i) rows[i] = row + i * step;
  return count;
}

}  // namespace

bool SuitsOwnProducts(const Request& request) {
  const Signature& op = request.op;
  return op.operands[kWeightsOperand].registered &&
         IsFloat(request[Arg::kWeights].type) &&
         ProductTypes(request).src == DataType::kF32 &&
         op.Find(Arg::kSrcZeroPoint) == nullptr;
}

RowSource::RowSource(const Signature& op) {
  const Dims& dims = op.Find(Arg::kSrc)->dims;
  const int last = dims.size() - 1;
  const View src(op, Arg::kSrc);
  length = inputs = dims[last];
  copies = src.type != DataType::kF32 || src.strides[last] > 1 ||
           (src.strides[last] == 0 && inputs > 1);
  find = [walk = Walk(dims, LeadingDims(last), last, {&src, 1}), width = inputs,
          copied = copies](Memory& memory, int64_t first, int64_t count,
                           const float** rows) {
    walk.ForEachRun(&memory.src, first, count, 0,
                    [&](const Block* blocks, int64_t done, int64_t some) {
                      Block block = blocks[0];
                      if (copied) {
                        block = Block::Of(memory.copies, width);
                        Copy(blocks[0], block, some, width);
                        memory.copies += some * width;
                      }
                      for (int64_t i = 0; i < some; ++i)
                        rows[done + i] = block.floats() + i * block.row_step;
                    });
  };
}

RowSource::RowSource(const Signature& op, const Phase& phase) {
  find = WindowFinder(op, phase, *this);
}

OwnProducts::Results OwnProducts::ResultsOf(const Signature& op) {
  const Dims& dims = op.Find(Arg::kDst)->dims;
  const int last = dims.size() - 1;
  Chain chain;
  if (op.Find(Arg::kBias) != nullptr && !HasPlainBias(op))
    chain.Add(Algorithm::kAdd, op.kind == OpKind::kMatmul
                                   ? View(op, Arg::kBias)
                                   : View(op, Arg::kBias).Along(1));
  chain.Finish(op);
  return {dims, LeadingDims(last), last, std::move(chain), {op, Arg::kDst}};
}

OwnProducts::Results OwnProducts::ResultsOf(const Signature& op,
                                            const Phase& phase) {
  Chain chain = ChainAfterSums(op, HasPlainBias(op));
  const View dst = phase.Narrow(op, chain);
  Dims dims = phase.DimsIn(op);
  dims.push_back(phase.taps.joined);
  return {dims, {0, 2, 3, 4, 5}, 1, std::move(chain), dst};
}

OwnProducts::OwnProducts(const Signature& op, const Place& weights)
    : OwnProducts(op, RowSource(op), ResultsOf(op), {{1, 1, 1}}, weights) {}

OwnProducts::OwnProducts(const Signature& op, const Phase& phase,
                         const Place& weights)
    : OwnProducts(op, RowSource(op, phase), ResultsOf(op, phase), phase.taps,
                  weights) {}

OwnProducts::OwnProducts(const Signature& op, RowSource source, Results results,
                         const Taps& taps, const Place& weights)
    : source_(std::move(source)),
      filter_(op),
      joined_(taps.joined),
      outputs_(joined_ * results.dims[results.column]),
      few_outputs_(HasFewOutputs(filter_, taps)),
      has_bias_(HasPlainBias(op)),
      in_dst_(
          results.dst.type == DataType::kF32 && results.dst.run == 1 &&
          (results.dst.strides[results.column] == 1 || outputs_ == joined_) &&
          (joined_ == 1 || results.dst.strides[5] == filter_.outputs) &&
          !ops::Accumulates(op)),
      addend_(in_dst_ && !few_outputs_ ? results.chain.TakeAddend(results.dst)
                                       : -1),
      bounds_(results.chain.TakeBounds()),
      links_(results.chain.links),
      places_({PlaceOf(op, Arg::kSrc), weights,
               PlaceOf(op, has_bias_ ? Arg::kBias : Arg::kSrc),
               results.dst.place}),
      results_(results.dims, results.order, results.column,
               ViewsOf({results.dst}, results.chain)) {
  for (const View& operand : results.chain.operands)
    places_.push_back(operand.place);
}

int64_t OwnProducts::most_rows() const {
  return source_.copies ? std::clamp<int64_t>(
                              kernels::CacheFloats() / source_.inputs / 6 * 6,
                              6, kMostRows)
                        : kMostRows;
}

Places OwnProducts::Reserve(int64_t rows, int64_t outputs,
                            plan::Loop& loop) const {
  Places places = {
      plan::Reserve(loop,
                    source_.copies ? rows * source_.inputs * sizeof(float) : 0),
      plan::Reserve(loop, source_.room_bytes),
      plan::Reserve(loop, in_dst_ ? 0 : rows * outputs * sizeof(float))};
  places.insert(places.end(), places_.begin(), places_.end());
  return places;
}

void OwnProducts::Multiply(std::byte* const* places,
                           std::span<const float*> from, size_t copied,
                           Range outputs, std::span<float*> to) const {
  const int64_t each = joined_ * filter_.outputs;
  const int64_t channels = filter_.groups * filter_.inputs;
  const int64_t taps = source_.inputs / channels;
  const int64_t size = few_outputs_
                           ? taps * filter_.inputs * each
                           : kernels::PackedSize(taps * filter_.inputs, each);
  const float* bias =
      has_bias_ ? reinterpret_cast<float*>(places[kBias]) : nullptr;
  std::array<float, kMostOutputs> repeated;
  if (has_bias_ && joined_ > 1) {
    Copy(Block::Of(bias, 0), Block::Of(repeated.data(), filter_.outputs),
         joined_, filter_.outputs);
    bias = repeated.data();
  }
  absl::InlinedVector<int64_t, 9> offsets;
  for (int64_t tap = 0; filter_.groups > 1 && tap < taps; ++tap)
    offsets.push_back(tap * channels);
  const kernels::Scatter in_copy =
      filter_.groups > 1 ? kernels::Scatter{offsets, filter_.inputs}
                         : kernels::Scatter::Dense(source_.inputs);
  // A panel at a time if there are both sorts, so that each is read once.
  const int64_t most = copied > 0 && copied < from.size() && !few_outputs_
                           ? kernels::PanelWidth(each)
                           : each;
  const int64_t addend = addend_ < 0
                             ? 0
                             : (places[kDst + 1 + addend_] - places[kDst]) /
                                   int64_t{sizeof(float)};
  int64_t group = 0;
  for (int64_t next = outputs.first, end = next + outputs.count; next < end;) {
    if (const int64_t skipped = (next / each - group) * filter_.inputs;
        skipped > 0) {
      for (const float*& row : from.first(copied)) row += skipped;
      for (const float*& row : from.subspan(copied))
        row += skipped * source_.step;
      group = next / each;
    }
    const int64_t first = next - group * each;
    const int64_t count = std::min({most, each - first, end - next});
    const kernels::Matrix matrix = {
        reinterpret_cast<float*>(places[kWeights]) + group * size, each,
        has_bias_ ? bias + group * each : nullptr, bounds_, addend};
    const auto multiply = [&](size_t row, size_t rows,
                              const kernels::Scatter& scatter) {
      few_outputs_
          ? DotRows(from.subspan(row, rows), scatter, matrix, to.data() + row)
          : MultiplyRows(from.subspan(row, rows), scatter, matrix, first, count,
                         to.data() + row);
    };
    multiply(copied, from.size() - copied,
             {source_.offsets, source_.length, source_.step});
    multiply(0, copied, in_copy);
    next += count;
    if (next == end) break;
    for (float*& row : to) row += count;
  }
}

void OwnProducts::Run(std::byte* const* places, std::span<const Range> ranges,
                      Range outputs) const {
  const auto floats = [&](Position position) {
    return reinterpret_cast<float*>(places[position]);
  };
  const int64_t columns = outputs.count / joined_;
  const Block sums = Block::Of(floats(kSums), columns);
  // Calls visit(their sums, dst and the operands, how many) for runs of pixels.
  const auto for_each_run = [&](auto visit) {
    int64_t before = 0;
    for (const auto [first, count] : ranges) {
      results_.ForEachRun(
          places + kDst, first * joined_, count * joined_, outputs.first,
          [&](const Block* blocks, int64_t done, int64_t rows) {
            visit(in_dst_ ? blocks[0] : sums.At(before + done, 0), blocks,
                  rows);
          });
      before += count * joined_;
    }
  };
  std::array<const float*, kMostRows> from;
  std::array<float*, kMostRows> to;
  RowSource::Memory memory = {places[kSrc], floats(kCopies), places[kRoom]};
  size_t count = 0;
  for (const Range& range : ranges) {
    source_.find(memory, range.first, range.count, &from[count]);
    count += range.count;
  }
  for_each_run([this, next = to.data()](const Block& own, const Block*,
                                        int64_t rows) mutable {
    const int64_t step = joined_ * own.row_step;
    float* row = own.floats();
    for (int64_t i = 0, each = joined_; i < rows; i += each, row += step)
      *next++ = row;
  });
  // The rows that were copied go to the front.
  size_t copied = 0;
  const float* next = floats(kCopies);
  for (size_t i = 0; i < count && next != memory.copies; ++i) {
    if (from[i] != next) continue;
    std::swap(from[i], from[copied]);
    std::swap(to[i], to[copied++]);
    next += source_.inputs;
  }
  Multiply(places, std::span(from).first(count), copied, outputs,
           std::span(to).first(count));
  if (in_dst_ && links_.empty()) return;
  for_each_run([&](const Block& own, const Block* blocks, int64_t rows) {
    ApplyChain(own, links_, blocks + 1, blocks[0], rows, columns);
  });
}

void OwnProducts::AddLoop(Plan& plan) && {
  const int64_t rows = results_.rows() / joined_;
  // A blocked dst has runs of up to 16 channels.
  const int64_t width =
      joined_ > 1 ? outputs_
                  : std::lcm(filter_.groups > 1 ? filter_.outputs
                                                : kernels::PanelWidth(outputs_),
                             16);
  // Reading the weights takes as long as a few rows do.
  const int threads =
      ThreadsFor((rows + 4) * std::max(outputs_, kernels::Lanes()) *
                     source_.inputs / filter_.groups / 16,
                 plan);
  // With fewer rows than outputs, threads share out the weights, so that each
  // reads only its own.
  const bool by_outputs = rows < outputs_;
  const int64_t sharers = by_outputs ? threads : 1;
  // Groups would each copy the others' channels too.
  const int64_t share =
      filter_.groups > 1 && source_.copies
          ? outputs_
          : width * CeilDiv(outputs_,
                            width * sharers *
                                CeilDiv(outputs_, sharers * kMostOutputs));
  const int64_t size = EvenTile(
      rows, most_rows(),
      by_outputs ? CeilDiv(threads, CeilDiv(outputs_, share)) : threads);
  plan::Loop loop = {.axes = {{rows, size}, {outputs_, share}},
                     .threads = threads};
  if (by_outputs) std::swap(loop.axes[0], loop.axes[1]);
  Places places = Reserve(size, share, loop);
  loop.steps.push_back(
      {.places = std::move(places),
       .code = [self = std::move(*this),
                down = by_outputs ? 1 : 0](const plan::Tile& tile) {
         const Range range = {tile.first[down], tile.count[down]};
         self.Run(tile.places.data(), {&range, 1},
                  {tile.first[1 - down], tile.count[1 - down]});
       }});
  plan.loops.push_back(std::move(loop));
}

}  // namespace primcache::tiling
