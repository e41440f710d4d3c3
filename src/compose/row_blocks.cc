#include "compose/row_blocks.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "ops/check.h"
#include "ops/quantization.h"
#include "ops/window.h"

namespace primcache::ops {
namespace {

using enum OpKind;

// A tile of this many elements stays in the CPU's nearest caches.
constexpr int64_t kTileElements = 16384;
// Blocks that need no copy may be larger, and so start the threads less often.
constexpr int64_t kBlockElements = 262144;
constexpr int64_t kWidestWarmed = 4096;

std::vector<int64_t> PowersOfTwo(int64_t least, int64_t most) {
  std::vector<int64_t> powers = {least};
  while (2 * powers.back() <= most) powers.push_back(2 * powers.back());
  return powers;
}

// 32, 64, 128, 192, 256, 384, 512 and so on.
int64_t PaddedWidth(int64_t width) {
  const auto power = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(width, 32))));
  return power > 128 && width <= power / 4 * 3 ? power / 4 * 3 : power;
}

// The sizes of block, and what one more block and a copy cost, in rows of work.
struct Ladder {
  std::vector<int64_t> rungs;
  double block_cost;
  double copy_cost;
};

// An op as loops over rows.
struct Rows {
  // One operand. Steps are in bytes.
  struct View {
    // If not, each block gets the operand as it is.
    bool moves = false;
    // For each of `counts`.
    Dims steps;
    int64_t width = 1;
    int64_t column_step = 0;
  };

  Ladder LadderFor(int64_t padded_width) const {
    // Each block of a product reads all the weights.
    if (product)
      return {{1, 2, 4, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128}, 6, 0.05};
    if (width == 1) return {PowersOfTwo(256, kBlockElements), 2048, 0.5};
    const double block_cost = 1024.0 / static_cast<double>(padded_width);
    if (!pads_width)
      return {PowersOfTwo(1, std::min<int64_t>(kBlockElements / width, 256)),
              block_cost, 0.5};
    const auto most = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
        std::max<int64_t>(kTileElements / padded_width, 1))));
    Ladder ladder = {{1, std::min<int64_t>(most, 8), most}, block_cost, 0};
    ladder.rungs.erase(std::unique(ladder.rungs.begin(), ladder.rungs.end()),
                       ladder.rungs.end());
    return ladder;
  }

  bool product = false;
  bool pads_width = false;
  // The last is the number of rows.
  Dims counts = {};
  int64_t width = 1;
  std::vector<View> views = {};
};

// Whether `operand` has dst's dims or 1 in each, but for a product's inner
// size.
bool FollowsDst(const Signature& op, const Operand& operand) {
  if (op.kind == kInnerProduct && operand.arg == Arg::kBias) return false;
  if (QuantizedArg(operand.arg))
    return QuantizedArg(operand.arg) != Arg::kWeights &&
           operand.desc.dims.size() > 1;
  return operand.arg == Arg::kSrc || operand.arg == Arg::kDst ||
         operand.arg == Arg::kPostOp || operand.arg == Arg::kBias;
}

// Whether the kernel needs the operand at full size, even if its values repeat.
bool IsWhole(const Signature& op, size_t index) {
  return index == 0 || op.kind == kSum || op.operands[index].arg == Arg::kDst;
}

absl::Status CheckRows(const Signature& op) {
  const bool product = op.kind == kMatmul || op.kind == kInnerProduct;
  if (op.kind == kInnerProduct && op.Find(Arg::kSrc)->dims.size() > 2)
    return Invalid("it is over images");
  if (op.Find(Arg::kMean) != nullptr) return Invalid("it is given a mean");
  if (op.kind == kSoftmax && !IsFloat(op.Find(Arg::kSrc)->type))
    return Invalid("its integers cannot be padded");
  for (const Operand& operand : op.operands) {
    const Dims& dims = operand.desc.dims;
    if (operand.arg == Arg::kWeights &&
        ElementCount(dims) != dims[dims.size() - 1] * dims[dims.size() - 2])
      return Invalid("its weights are batched, and are registered or not f32");
    if (QuantizedArg(operand.arg) && !product &&
        (dims.size() > 1 || dims[0] > 1))
      return Invalid("its scales vary");
    if (!FollowsDst(op, operand)) continue;
    if (IsBlocked(operand.desc) || BitWidth(operand.desc.type) < 8)
      return Invalid("it has a blocked or 4-bit tensor");
  }
  return absl::OkStatus();
}

Rows RowsOf(const Signature& op) {
  const TensorDesc& dst = *op.Find(Arg::kDst);
  const Dims dst_strides = StridesOf(dst);
  const bool elementwise = op.kind != kMatmul && op.kind != kInnerProduct &&
                           op.kind != kSoftmax &&
                           op.kind != kLayerNormalization;
  Rows rows = {.product = op.kind == kMatmul || op.kind == kInnerProduct};
  // The dims that are stepped along, outermost first. The last is that of a
  // row.
  const int along = elementwise           ? -1
                    : op.kind == kSoftmax ? static_cast<int>(op.axis)
                                          : dst.dims.size() - 1;
  std::vector<int> order;
  for (int dim = 0; dim < dst.dims.size(); ++dim) {
    if (dim != along && dst.dims[dim] > 1) order.push_back(dim);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](int dim) { return dst_strides[dim]; });
  if (!elementwise) order.push_back(along);

  std::vector<Dims> strides(op.operands.size());
  for (size_t i = 0; i < strides.size(); ++i) {
    const TensorDesc& desc = op.operands[i].desc;
    strides[i] = Repeat(dst.dims.size(), 0);
    if (!FollowsDst(op, op.operands[i])) continue;
    strides[i] = StridesOf(desc);
    for (int dim = 0; dim < desc.dims.size(); ++dim)
      strides[i][dim] *= desc.dims[dim] > 1 ? BitWidth(desc.type) / 8 : 0;
  }
  rows.views.resize(strides.size());
  for (int dim : order) {
    const int last = rows.counts.size() - 1;
    // Two dims are one if every tensor steps evenly through both.
    bool merges = last >= 0 && dim != along;
    for (size_t i = 0; merges && i < strides.size(); ++i)
      merges = rows.views[i].steps[last] == strides[i][dim] * dst.dims[dim];
    merges ? static_cast<void>(rows.counts[last] *= dst.dims[dim])
           : rows.counts.push_back(dst.dims[dim]);
    for (size_t i = 0; i < strides.size(); ++i)
      merges ? static_cast<void>(rows.views[i].steps[last] = strides[i][dim])
             : rows.views[i].steps.push_back(strides[i][dim]);
  }
  // With one dim left, each element of an elementwise op is a row.
  const bool has_width = !elementwise || rows.counts.size() > 1;
  const auto outer = [&](const Dims& values, int64_t if_none) {
    const Dims rest =
        std::span(values.begin(), values.size() - (has_width ? 1 : 0));
    return rest.empty() ? Dims{if_none} : rest;
  };
  if (has_width) rows.width = rows.counts[rows.counts.size() - 1];
  rows.pads_width = rows.width > 1 && (elementwise || op.kind == kSoftmax);
  rows.counts = outer(rows.counts, 1);
  for (size_t i = 0; i < strides.size(); ++i) {
    const Operand& operand = op.operands[i];
    Rows::View& view = rows.views[i];
    view.column_step = has_width ? view.steps[view.steps.size() - 1] : 0;
    view.steps = outer(view.steps, 0);
    if (!FollowsDst(op, operand)) continue;
    const bool whole = IsWhole(op, i);
    view.width = rows.product                     ? operand.desc.dims[along]
                 : whole || view.column_step != 0 ? rows.width
                                                  : 1;
    view.moves =
        !rows.product || whole || ElementCount(operand.desc.dims) > view.width;
  }
  return rows;
}

// The op for one block. `shapes` gets the rows and columns of each operand that
// moves.
Signature PieceOf(const Signature& op, const Rows& rows, int64_t block,
                  int64_t padded_width,
                  std::vector<std::pair<int64_t, int64_t>>& shapes) {
  Signature piece = op;
  if (op.kind == kSoftmax) piece.axis = 1;
  shapes.assign(op.operands.size(), {});
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Rows::View& view = rows.views[i];
    if (!view.moves) continue;
    TensorDesc& desc = piece.operands[i].desc;
    const bool whole = IsWhole(op, i);
    shapes[i] = {whole || view.steps[view.steps.size() - 1] != 0 ? block : 1,
                 rows.pads_width && view.width > 1 ? padded_width : view.width};
    // A product's other operands keep their rank.
    desc = {desc.type, Join(Repeat(rows.product ? desc.dims.size() - 2 : 0, 1),
                            {shapes[i].first, shapes[i].second})};
    if (rows.width == 1 && !rows.product && op.kind != kSoftmax &&
        op.kind != kLayerNormalization)
      desc.dims = {shapes[i].first};
  }
  return piece;
}

uint32_t MinusInfinity(DataType type) {
  return type == DataType::kF32   ? 0xff800000
         : type == DataType::kF16 ? 0xfc00
                                  : 0xff80;
}

// Adds `repeats` blocks from row `first`, each with `count` rows of the op's in
// a piece of `block`. Returns whether any tensor is copied.
bool AddBlocks(const Part& part, const Rows& rows, const Target& target,
               int64_t first, int64_t count, int64_t block, int64_t repeats,
               size_t base, SharedPlan& plan) {
  const Signature& op = part.op;
  std::vector<std::pair<int64_t, int64_t>> shapes;
  const int64_t padded_width =
      rows.pads_width ? PaddedWidth(rows.width) : rows.width;
  SharedPlan::Step main = {plan.Add(
      PieceKey(PieceOf(op, rows, block, padded_width, shapes), target.bits()))};
  SharedPlan::Loop loop = {{rows.counts.begin(), rows.counts.end()}, {}};
  loop.counts.back() = repeats;
  std::optional<SharedPlan::Step> after;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Rows::View& view = rows.views[i];
    Place& place = main.places.emplace_back(part.places[i]);
    if (!view.moves) continue;
    const int64_t element = BitWidth(op.operands[i].desc.type) / 8;
    const int64_t row_step = view.steps[view.steps.size() - 1];
    place.offset += first * row_step;
    place.steps.assign(view.steps.begin(), view.steps.end());
    place.steps.back() *= count;
    const auto [tile_rows, tile_columns] = shapes[i];
    const int64_t own_rows = std::min(tile_rows, count);
    if (own_rows == tile_rows && view.width == tile_columns &&
        (view.width == 1 || view.column_step == element) &&
        (tile_rows == 1 || row_step == view.width * element))
      continue;
    const Place tile = {.offset = base};
    base += (tile_rows * tile_columns * element + 63) / 64 * 64;
    RowCopy in = {own_rows,
                  view.width,
                  element,
                  {row_step, view.column_step},
                  {tile_columns * element, element},
                  tile_rows,
                  tile_columns,
                  op.kind == kSoftmax && i == 0
                      ? MinusInfinity(op.operands[i].desc.type)
                      : 0};
    // Single elements go as one row.
    if (tile_columns == 1)
      in = {1, own_rows, element, {0, row_step}, {0, element}, 1, tile_rows};
    const bool output = IsOutput(op.operands[i].arg);
    if (!output || Accumulates(op))
      loop.steps.push_back({-1, {place, tile}, in});
    if (output) {
      after = {-1,
               {tile, place},
               RowCopy{in.rows,
                       in.columns,
                       element,
                       {in.to_steps[0], in.to_steps[1]},
                       {in.from_steps[0], in.from_steps[1]}}};
    }
    place = tile;
  }
  plan.scratchpad_bytes = std::max(plan.scratchpad_bytes, base);
  loop.steps.push_back(std::move(main));
  if (after) loop.steps.push_back(*std::move(after));
  return plan.loops.emplace_back(std::move(loop)).steps.size() > 1;
}

}  // namespace

absl::Status AddRowBlocks(const Part& part, const Target& target,
                          bool whole_set, SharedPlan& plan) {
  RETURN_IF_ERROR(CheckRows(part.op));
  const Rows rows = RowsOf(part.op);
  const int64_t padded_width =
      rows.pads_width ? PaddedWidth(rows.width) : rows.width;
  const Ladder ladder = rows.LadderFor(padded_width);
  const int64_t total = rows.counts[rows.counts.size() - 1];
  const size_t base = plan.scratchpad_bytes;
  double cost = 0;
  for (int64_t first = 0; first < total;) {
    const int64_t left = total - first;
    // A product of one row may want its weights in a layout of its own.
    const auto least =
        ladder.rungs.begin() + (rows.product && total > 1 ? 1 : 0);
    const auto up = std::lower_bound(least, ladder.rungs.end(), left);
    const bool pads =
        up == least ||
        (up != ladder.rungs.end() &&
         (*up == left || static_cast<double>(*up - left) +
                                 ladder.copy_cost * static_cast<double>(left) <=
                             ladder.block_cost));
    const int64_t block = pads ? *up : *(up - 1);
    const int64_t count = std::min(block, left);
    const bool copies = AddBlocks(part, rows, target, first, count, block,
                                  left / count, base, plan);
    const int64_t repeats = left / count;
    cost += static_cast<double>(repeats) *
            (ladder.block_cost +
             static_cast<double>(block) *
                 (copies ? 1 + (rows.product ? ladder.copy_cost : 1) : 1));
    first += repeats * count;
  }
  plan.loss = std::max(
      plan.loss, 1 - (ladder.block_cost + static_cast<double>(total)) / cost);

  std::vector<std::pair<int64_t, int64_t>> shapes;
  const int64_t widest =
      rows.pads_width ? std::max(kWidestWarmed, padded_width) : rows.width;
  for (int64_t width = rows.pads_width ? PaddedWidth(1) : rows.width;
       whole_set && width <= widest; width = PaddedWidth(width + 1)) {
    for (int64_t block : rows.LadderFor(width).rungs)
      plan.Add(PieceKey(PieceOf(part.op, rows, block, width, shapes),
                        target.bits()));
  }
  return absl::OkStatus();
}

absl::Status AddImageBlocks(const Part& part, const Target& target,
                            bool whole_set, SharedPlan& plan) {
  constexpr int64_t kMostImages = 16;
  const int64_t batch = part.op.Find(Arg::kDst)->dims[0];
  const auto moves = [](const Operand& operand) {
    return operand.arg == Arg::kSrc || operand.arg == Arg::kDst ||
           (operand.arg == Arg::kPostOp && operand.desc.dims[0] > 1);
  };
  for (const Operand& operand : part.op.operands) {
    if (QuantizedArg(operand.arg) &&
        QuantizedArg(operand.arg) != Arg::kWeights && operand.desc.dims[0] > 1)
      return Invalid("its scales vary");
    if (!moves(operand)) continue;
    const bool strided = operand.desc.layout.kind() == Layout::Kind::kStrided;
    if (strided || BitWidth(operand.desc.type) < 8 ||
        BlockingOf(operand.desc).order[0] != 0 ||
        BlockingOf(operand.desc).BlockSize(0) != 1)
      return Invalid("its images do not lie one after another");
  }
  int64_t first = 0;
  for (int64_t block = kMostImages; block > 0; block /= 2) {
    const int64_t repeats = (batch - first) / block;
    if (repeats == 0 && !whole_set) continue;
    Signature piece = part.op;
    SharedPlan::Step step = {0, {part.places.begin(), part.places.end()}};
    for (size_t i = 0; i < piece.operands.size(); ++i) {
      if (!moves(piece.operands[i])) continue;
      piece.operands[i].desc.dims[0] = block;
      const auto bytes =
          static_cast<int64_t>(SpanBytes(piece.operands[i].desc));
      step.places[i].offset += first * (bytes / block);
      step.places[i].steps = {bytes};
    }
    step.piece = plan.Add(PieceKey(piece, target.bits()));
    if (repeats > 0) plan.loops.push_back({{repeats}, {std::move(step)}});
    first += repeats * block;
  }
  return absl::OkStatus();
}

}  // namespace primcache::ops
