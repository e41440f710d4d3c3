#include "strategies/views.h"

#include <algorithm>
#include <bit>

#include "kernels/rows.h"
#include "ops/check.h"
#include "ops/family.h"
#include "ops/quantization.h"
#include "ops/window.h"
#include "signature/layout.h"

namespace primcache::strategies {
namespace {

using kernels::Block;

// A tile of this many elements stays in a core's own caches.
constexpr int64_t kTileElements = 16384;

// The dims that have several elements, by `lead`'s strides, outermost first.
Dims OrderOf(const Dims& dims, const View& lead) {
  Dims order;
  for (int dim = 0; dim < dims.size(); ++dim) {
    if (dims[dim] == 1) continue;
    order.push_back(dim);
    for (int i = order.size() - 1;
         i > 0 && lead.strides[order[i - 1]] < lead.strides[dim]; --i)
      std::swap(order[i - 1], order[i]);
  }
  return order;
}

Dims Without(const Dims& order, int64_t dim) {
  Dims rest;
  for (int64_t each : order) {
    if (each != dim) rest.push_back(each);
  }
  return rest;
}

bool StepsEvenly(std::span<const View> views, const Dims& dims, int64_t outer,
                 int64_t inner) {
  return std::ranges::all_of(views, [&](const View& view) {
    return view.strides[outer] ==
           view.strides[inner] * dims[static_cast<int>(inner)];
  });
}

// Takes the dim for the columns out of `order`: the channels if any view has
// runs, or else the innermost, with all that continue it evenly in every view.
int TakeColumns(Dims& dims, Dims& order, std::span<const View> views) {
  if (std::ranges::any_of(views,
                          [](const View& view) { return view.run > 1; })) {
    order = Without(order, 1);
    return 1;
  }
  if (order.empty()) return 0;
  const auto column = static_cast<int>(order[order.size() - 1]);
  for (order = Without(order, column); !order.empty();) {
    const auto next = static_cast<int>(order[order.size() - 1]);
    if (!StepsEvenly(views, dims, next, column)) break;
    dims[column] *= std::exchange(dims[next], 1);
    order = Without(order, next);
  }
  return column;
}

}  // namespace

bool IsReadable(const TensorDesc& desc) {
  if (BitWidth(desc.type) < 8) return false;
  if (!IsBlocked(desc)) return true;
  const std::vector<Blocking::Block> blocks = BlockingOf(desc).blocks;
  return blocks.size() == 1 && blocks[0].dim == 1 && 16 % blocks[0].size == 0 &&
         desc.dims[1] % blocks[0].size == 0;
}

View::View(const TensorDesc& desc, const Place& start)
    : place(start), type(desc.type) {
  Dims steps;
  if (IsBlocked(desc)) {
    Blocking blocking = BlockingOf(desc);
    run = std::exchange(blocking.blocks, {})[0].size;
    TensorDesc outer = {type, desc.dims, Layout::Tag(blocking.Tag())};
    outer.dims[1] /= run;
    steps = StridesOf(outer);
  } else {
    steps = StridesOf(desc);
  }
  for (int dim = 0; dim < steps.size(); ++dim)
    strides[dim] = desc.dims[dim] > 1 ? steps[dim] * run : 0;
}

View::View(const Signature& op, Arg arg, int nth)
    : View(op.operands[PlaceOf(op, arg, nth).index].desc,
           PlaceOf(op, arg, nth)) {}

View View::Along(int dim) const {
  View turned = *this;
  turned.strides = {};
  turned.strides[dim] = std::ranges::max(strides);
  return turned;
}

Chain& Chain::Add(Algorithm algorithm, float alpha, float beta) {
  if (algorithm != Algorithm::kLinear || alpha != 1 || beta != 0)
    links.push_back({algorithm, alpha, beta});
  return *this;
}

Chain& Chain::Add(Algorithm algorithm, const View& operand, float alpha) {
  links.push_back({algorithm, alpha, 0, static_cast<int>(operands.size())});
  operands.push_back(operand);
  return *this;
}

Chain& Chain::Finish(const Signature& op) {
  int binaries = 0;
  for (const auto& [algorithm, alpha, beta] : op.post_ops) {
    if (algorithm == Algorithm::kAccumulate)
      Add(algorithm, View(op, Arg::kDst), alpha);
    else if (ops::IsBinary(algorithm))
      Add(algorithm, View(op, Arg::kPostOp, binaries++));
    else
      Add(algorithm, alpha, beta);
  }
  if (op.Find(Arg::kDstScale) != nullptr)
    Add(Algorithm::kDiv, View(op, Arg::kDstScale));
  if (op.Find(Arg::kDstZeroPoint) != nullptr)
    Add(Algorithm::kAdd, View(op, Arg::kDstZeroPoint));
  return *this;
}

kernels::Bounds Chain::TakeBounds() {
  if (links.empty() || links[0].operand >= 0) return {};
  const auto [algorithm, alpha, beta, operand] = links[0];
  if (algorithm != Algorithm::kClip &&
      (algorithm != Algorithm::kRelu || alpha != 0))
    return {};
  links.erase(links.begin());
  return {alpha, algorithm == Algorithm::kClip ? beta : INFINITY};
}

absl::Status CheckReadable(const Request& request) {
  if (!request.target.is_cpu()) return Invalid("only a CPU has shared plans");
  const bool multiplies = ops::FamilyOf(request.op.kind)->compute_bound;
  for (const auto& [arg, desc, registered] : request.op.operands) {
    const bool of_weights =
        ops::IsWeights(arg) || ops::QuantizedArg(arg) == Arg::kWeights;
    if (!(multiplies && of_weights) && !IsReadable(desc))
      return Invalid(
          "it has a 4-bit tensor, or blocks other than full ones of channels");
  }
  return absl::OkStatus();
}

int ThreadsFor(int64_t work, const Plan& plan) {
  // About what waking a thread costs.
  constexpr int64_t kLeastWork = 8192;
  return static_cast<int>(
      std::clamp<int64_t>(work / kLeastWork, 1, plan.target.threads));
}

Walk::Walk(const Dims& dims, const Dims& order, int column,
           std::span<const View> views)
    : views_(views.size()) {
  int64_t last = -1;
  for (int64_t dim : order) {
    const int64_t size = dims[static_cast<int>(dim)];
    if (size == 1) continue;
    if (last >= 0 && StepsEvenly(views, dims, last, dim))
      counts_[counts_.size() - 1] *= size;
    else
      counts_.push_back(size);
    for (size_t i = 0; i < views.size(); ++i)
      views_[i].outer[counts_.size() - 1] = views[i].strides[dim];
    last = dim;
  }
  if (counts_.empty()) counts_ = {1};
  for (size_t i = 0; i < views.size(); ++i)
    views_[i].block = {
        views[i].type, nullptr, views_[i].outer[counts_.size() - 1],
        column >= 0 ? views[i].strides[column] : 1, views[i].run};
}

bool Walk::IsDense(size_t view, int64_t columns) const {
  const Steps& steps = views_[view];
  bool dense =
      columns == 1 || (steps.block.column_step == 1 && steps.block.run == 1);
  for (int dim = counts_.size(); dim-- > 0; columns *= counts_[dim])
    dense &= counts_[dim] == 1 || steps.outer[dim] == columns;
  return dense;
}

void Walk::ForEachRun(std::byte* const* starts, int64_t first, int64_t count,
                      int64_t column, Visit visit) const {
  const int inner = counts_.size() - 1;
  absl::InlinedVector<Block, 6> blocks(views_.size());
  for (int64_t done = 0; done < count;) {
    int64_t index[kMaxRank];
    int64_t rest = first + done;
    for (int dim = inner; dim > 0; rest /= counts_[dim--])
      index[dim] = rest % counts_[dim];
    index[0] = rest;
    for (size_t i = 0; i < views_.size(); ++i) {
      int64_t offset = 0;
      for (int dim = 0; dim <= inner; ++dim)
        offset += index[dim] * views_[i].outer[dim];
      blocks[i] = views_[i].block;
      blocks[i].data = starts[i] + offset * ByteWidth(blocks[i].type);
      if (column != 0) blocks[i] = blocks[i].At(0, column);
    }
    const int64_t rows = std::min(count - done, counts_[inner] - index[inner]);
    visit(blocks.data(), done, rows);
    done += rows;
  }
}

std::vector<View> ViewsOf(std::initializer_list<View> first,
                          const Chain& chain) {
  std::vector<View> views = first;
  views.insert(views.end(), chain.operands.begin(), chain.operands.end());
  return views;
}

Places PlacesOf(std::span<const View> views) {
  Places places;
  for (const View& view : views) places.push_back(view.place);
  return places;
}

void AddPointwise(const Dims& dims, const View& from, const Chain& chain,
                  const View& to, Plan& plan) {
  const std::vector<View> views = ViewsOf({from, to}, chain);
  Dims merged = dims;
  Dims order = OrderOf(dims, to);
  const int column = TakeColumns(merged, order, views);
  // If the source lies across the columns, its dense dim gives the rows of a
  // block, which can then be turned quickly.
  if (from.strides[column] > 1 && from.run == 1 && to.run == 1)
    order = Without(OrderOf(merged, from), column);
  Walk walk(merged, order, column, views);
  const int64_t columns = merged[column];
  const int threads = ThreadsFor(ElementCount(dims), plan);
  const int64_t size = std::min(
      kTileElements, Count(ElementCount(dims), int64_t{64} * threads) * 64);
  const bool turned = from.strides[column] > 1 || to.run > 1;
  const int64_t width =
      std::min(columns, turned && walk.rows() >= 64 ? int64_t{256} : size);
  plan.loops.push_back(
      {.axes = {{walk.rows(), std::max<int64_t>(size / width, 1)},
                {columns, width}},
       .threads = threads,
       .steps = {{.places = PlacesOf(views),
                  .code = [walk = std::move(walk),
                           links = chain.links](const plan::Tile& tile) {
                    walk.ForEachRun(
                        tile.places.data(), tile.first[0], tile.count[0],
                        tile.first[1],
                        [&](const Block* blocks, int64_t, int64_t rows) {
                          ApplyChain(blocks[0], links, blocks + 2, blocks[1],
                                     rows, tile.count[1]);
                        });
                  }}}});
}

View AddFold(const Dims& dims, const View& from, const Chain& chain,
             Algorithm fold, const Dims& to_dims, Plan& plan) {
  constexpr int64_t kRoom = 4096;
  const View to = View::Dense(
      to_dims, Reserve(plan, ElementCount(to_dims) * sizeof(float)));
  const std::vector<View> views = ViewsOf({from, to}, chain);
  Dims merged = dims;
  Dims order = OrderOf(dims, from);
  const int column = TakeColumns(merged, order, views);
  const int64_t columns = merged[column];
  const bool across = to.strides[column] == 0;
  // The rows that give one result are neighbours in the walk.
  Dims kept;
  Dims folded;
  int64_t each = 1;
  for (int64_t dim : order) {
    (to.strides[dim] != 0 ? kept : folded).push_back(dim);
    if (to.strides[dim] == 0) each *= dims[static_cast<int>(dim)];
  }
  Walk walk(merged, ops::Join(kept, folded), column, views);
  const int64_t results = walk.rows() / each;
  const int threads = ThreadsFor(ElementCount(dims), plan);
  const int64_t width =
      across ? columns
             : std::min(kRoom / 8,
                        Count(columns, 16 * Count(threads, results)) * 16);
  const int64_t height = std::clamp<int64_t>(kTileElements / (each * width), 1,
                                             Count(results, threads));
  plan.loops.push_back(
      {.axes = {{results, height}, {columns, width}},
       .threads = threads,
       .steps = {
           {.places = PlacesOf(views),
            .code = [=, walk = std::move(walk),
                     links = chain.links](const plan::Tile& tile) {
              alignas(64) float room[kRoom];
              alignas(64) float totals[kRoom / 8];
              const int64_t count = across ? 1 : tile.count[1];
              for (int64_t i = tile.first[0]; i < tile.first[0] + tile.count[0];
                   ++i) {
                std::fill_n(totals, count, kernels::IdentityOf(fold));
                Block result;
                for (int64_t left = 0; left < tile.count[1]; left += kRoom) {
                  const int64_t part = std::min(kRoom, tile.count[1] - left);
                  walk.ForEachRun(
                      tile.places.data(), i * each, each, tile.first[1] + left,
                      [&](const Block* blocks, int64_t, int64_t rows) {
                        result = blocks[1];
                        const bool as_it_is =
                            links.empty() && blocks[0].IsFloatRows();
                        const int64_t most = as_it_is ? rows : kRoom / part;
                        absl::InlinedVector<Block, 4> operands(
                            blocks + 2, blocks + tile.places.size());
                        for (int64_t top = 0; top < rows; top += most) {
                          const int64_t some = std::min(most, rows - top);
                          const Block values =
                              as_it_is ? blocks[0] : Block::Of(room, part);
                          if (!as_it_is)
                            ApplyChain(blocks[0].At(top, 0), links,
                                       operands.data(), values, some, part);
                          for (Block& operand : operands)
                            operand = operand.At(some, 0);
                          if (!across)
                            kernels::FoldColumns(fold, values.floats(),
                                                 values.row_step, some, part,
                                                 totals);
                          for (int64_t row = 0; across && row < some; ++row)
                            kernels::FoldRow(
                                fold, values.floats() + row * values.row_step,
                                part, totals);
                        }
                      });
                }
                for (int64_t j = 0; j < count; ++j)
                  result.floats()[j * result.column_step] = totals[j];
              }
            }}}});
  return to;
}

void AddRows(const Dims& dims, int axis, const View& from, const Places& extra,
             RowFunction function, const Chain& chain, const View& to,
             Plan& plan) {
  const std::vector<View> views = ViewsOf({from, to}, chain);
  const int64_t width = dims[axis];
  Walk walk(dims, Without(OrderOf(dims, from), axis), axis, views);
  const int threads = ThreadsFor(2 * ElementCount(dims), plan);
  const int64_t height = std::clamp<int64_t>(kTileElements / 4 / width, 1,
                                             Count(walk.rows(), threads));
  plan::Loop& loop = plan.loops.emplace_back(
      plan::Loop{.axes = {{walk.rows(), height}}, .threads = threads});
  Places places = PlacesOf(views);
  places.push_back(Reserve(loop, height * width * sizeof(float)));
  places.insert(places.end(), extra.begin(), extra.end());
  loop.steps.push_back(
      {.places = places,
       .code = [=, count = views.size(), walk = std::move(walk),
                links = chain.links,
                function = std::move(function)](const plan::Tile& tile) {
         const Block room = Block::Of(tile.at<float>(count), width);
         walk.ForEachRun(
             tile.places.data(), tile.first[0], tile.count[0], 0,
             [&](const Block* blocks, int64_t, int64_t rows) {
               const Block& in = blocks[0].IsFloatRows() ? blocks[0] : room;
               const Block& out =
                   blocks[1].IsFloatRows() && links.empty() ? blocks[1] : room;
               if (&in == &room) Copy(blocks[0], room, rows, width);
               for (int64_t row = 0; row < rows; ++row)
                 function(in.At(row, 0).floats(),
                          tile.places.data() + count + 1,
                          out.At(row, 0).floats());
               if (&out == &room)
                 ApplyChain(room, links, blocks + 2, blocks[1], rows, width);
             });
       }});
}

}  // namespace primcache::strategies
