#include "strategies/blocks.h"

#include <algorithm>
#include <cstring>

#include "ops/check.h"

namespace primcache::strategies {
namespace {

using kernels::Block;

void AddSharedBlocks(const Schedule& schedule, const End& in,
                     const Product& product, const End& out, Plan& plan) {
  const int64_t size = schedule.ladder.back();
  // A plan for one thread runs on that thread anyway.
  plan::Loop loop = {.axes = {{schedule.shared_rows, size}},
                     .threads = plan.target.threads,
                     .alone = plan.target.threads > 1};
  const Place from = in.own ? *in.own : Reserve(loop, size * in.row_bytes);
  const Place to = out.own ? *out.own : Reserve(loop, size * out.row_bytes);
  if (!in.own) AddStep(in, from, loop);
  Places places;
  const Signature piece = product(size, from, to, places);
  loop.steps.push_back(PieceStep(piece, 1, std::move(places), plan));
  if (!out.own || out.always) AddStep(out, to, loop);
  plan.loops.push_back(std::move(loop));
}

}  // namespace

Schedule::Schedule(int64_t all, std::vector<int64_t> sizes, double products,
                   const plan::Target& target, bool pads)
    : rows(all), ladder(std::move(sizes)), row_products(products) {
  if (ladder.empty()) {
    rest = {{0, rows, rows, 1}};
    return;
  }
  // In rows of work: each block reads all the weights, and is a call of oneDNN.
  const double block_cost = (row_products > 1 << 18   ? 12
                             : row_products > 1 << 16 ? 6
                                                      : 1) +
                            25000 / row_products;
  const int64_t tiles = rows / ladder.back();
  const int threads = target.threads;
  // A runtime that queues its work has threads of its own.
  if (threads == 1 ||
      (tiles >= int64_t{2} * threads && !target.engine->asynchronous()))
    shared_rows = tiles / threads * threads * ladder.back();
  double total = static_cast<double>(shared_rows) *
                 (1 + block_cost / static_cast<double>(ladder.back()));
  // A product of one row may want its weights in a layout of its own.
  const auto least =
      ladder.begin() + (pads && rows > 1 && ladder[0] == 1 ? 1 : 0);
  for (int64_t first = shared_rows; first < rows;) {
    const int64_t left = rows - first;
    const auto up = std::lower_bound(least, ladder.end(), left);
    // The other way is a smaller block, and at least the least after it.
    const bool rounds_up =
        up == least ||
        (up != ladder.end() &&
         (*up == left ||
          (pads &&
           static_cast<double>(*up - std::max(left, *(up - 1) + *least)) <=
               block_cost)));
    const int64_t size = rounds_up ? *up : *(up - 1);
    const int64_t count = std::min(size, left);
    const int64_t repeats = left / count;
    rest.push_back({first, count, size, repeats});
    total +=
        static_cast<double>(repeats) * (block_cost + static_cast<double>(size));
    first += repeats * count;
  }
  // Finding a piece takes a little time too.
  cost =
      (total + 4000 / row_products) / (block_cost + static_cast<double>(rows));
}

void AddStep(const End& end, const Place& block, plan::Loop& loop) {
  plan::Step& step = loop.steps.emplace_back(end.step);
  step.places.insert(step.places.begin(),
                     {block, Reserve(loop, end.room_bytes)});
}

void AddLoop(const End& end, const Place& rows, int64_t first, int64_t last,
             Plan& plan) {
  if (first >= last) return;
  const int threads = ThreadsFor(
      (last - first) * static_cast<int64_t>(end.row_bytes) / 4, plan);
  AddStep(end, rows,
          plan.loops.emplace_back(
              plan::Loop{.axes = {{last, Count(last - first, threads), first}},
                         .threads = threads}));
}

Place ReserveRows(const End& end, int64_t first, int64_t last, Plan& plan) {
  const auto bytes = static_cast<int64_t>(end.row_bytes);
  return Reserve(plan, (last - first) * bytes).Plus(-first * bytes, bytes);
}

End GatherRows(const Dims& dims, const Dims& order, int column,
               const View& from, DataType type) {
  const int64_t columns = dims[column];
  const Walk walk(dims, order, column, {&from, 1});
  End end = {
      .row_bytes = static_cast<size_t>(columns * ByteWidth(type)),
      .step = {.places = {from.place}, .code = [=](const plan::Tile& tile) {
                 walk.ForEachRun(
                     &tile.places[2], tile.first[0], tile.count[0], 0,
                     [&](const Block* blocks, int64_t done, int64_t rows) {
                       Copy(blocks[0],
                            Block{type, tile.at(0), columns}.At(done, 0), rows,
                            columns);
                     });
               }}};
  if (from.type == type && walk.IsDense(0, columns))
    end.own = from.place.Plus(0, static_cast<int64_t>(end.row_bytes));
  return end;
}

End FinishRows(const Dims& dims, const Dims& order, int column, DataType type,
               const Chain& chain, const View& to) {
  const int64_t columns = dims[column];
  const std::vector<View> views = ViewsOf({to}, chain);
  const Walk walk(dims, order, column, views);
  End end = {
      .row_bytes = static_cast<size_t>(columns * ByteWidth(type)),
      .step = {.places = PlacesOf(views),
               .code =
                   [=, links = chain.links](const plan::Tile& tile) {
                     walk.ForEachRun(
                         &tile.places[2], tile.first[0], tile.count[0], 0,
                         [&](const Block* blocks, int64_t done, int64_t rows) {
                           ApplyChain(
                               Block{type, tile.at(0), columns}.At(done, 0),
                               links, blocks + 1, blocks[0], rows, columns);
                         });
                   }},
      .always = !chain.links.empty()};
  if (to.type == type && walk.IsDense(0, columns) &&
      std::ranges::count(chain.links, Algorithm::kAccumulate,
                         &kernels::Link::algorithm) == 0)
    end.own = to.place.Plus(0, static_cast<int64_t>(end.row_bytes));
  return end;
}

absl::Status AddBlocks(const Request& request, const Schedule& schedule,
                       const End& in, const Product& product, const End& out,
                       Plan& plan) {
  Places places;
  for (int64_t size : request.purpose == Purpose::kToWarm
                          ? schedule.ladder
                          : std::vector<int64_t>()) {
    const Signature piece =
        product(size, {Place::In::kRoom}, {Place::In::kRoom}, places);
    // Loops with no tiles, so that the weights are packed for these too.
    for (int threads : {plan.target.threads, 1}) {
      if (threads == plan.target.threads || size == schedule.ladder.back())
        plan.loops.push_back(
            {.axes = {{0}},
             .steps = {PieceStep(piece, threads, places, plan)}});
    }
  }
  if (schedule.shared_rows > 0)
    AddSharedBlocks(schedule, in, product, out, plan);
  if (schedule.rest.empty()) return absl::OkStatus();

  // A side that has its own rows still needs a copy of a block that is padded.
  const Schedule::Run& last = schedule.rest.back();
  const int64_t rows = schedule.rows;
  const int64_t padded = rows + last.size - last.count;
  const auto copied_from = [&](const End& end) {
    return !end.own ? schedule.shared_rows : padded > rows ? last.first : rows;
  };
  const Place gathered = ReserveRows(in, copied_from(in), padded, plan);
  const Place results = ReserveRows(out, copied_from(out), padded, plan);
  AddLoop(in, gathered, copied_from(in), rows, plan);
  if (padded > rows) {
    plan.loops.push_back(
        {.axes = {{padded, padded, rows}},
         .steps = {{.places = {gathered},
                    .code = [bytes = in.row_bytes](const plan::Tile& tile) {
                      std::memset(tile.at(0), 0, tile.count[0] * bytes);
                    }}}});
  }
  for (const auto& [first, count, size, repeats] : schedule.rest) {
    const Signature piece =
        product(size, first < copied_from(in) ? *in.own : gathered,
                first < copied_from(out) ? *out.own : results, places);
    if (schedule.ladder.empty()) {
      RETURN_IF_ERROR(AddPart(request, piece, places, plan));
      break;
    }
    plan.loops.push_back(
        {.axes = {{first + repeats * count, count, first}},
         .steps = {PieceStep(piece, plan.target.threads, places, plan)}});
  }
  if (out.own && out.always)
    AddLoop(out, *out.own, schedule.shared_rows, copied_from(out), plan);
  AddLoop(out, results, copied_from(out), rows, plan);
  return absl::OkStatus();
}

std::vector<int64_t> ImageLadder(int64_t width, int64_t products) {
  // Weights that leave a core's cache are read again for each block.
  if (products > 1 << 18) return {1, 12, 24, 36, 48, 72, 96};
  // A block's rows and results should stay in a core's own cache. Sizes are
  // few, as a network has many layers, and each size of each is a compile.
  constexpr int64_t kBlockElements = 32768;
  const int64_t least =
      6 * std::clamp<int64_t>(kBlockElements / (96 * width), 1, 8);
  return {1, least, 4 * least, 16 * least};
}

std::vector<int64_t> LinearLadder(const Request& request) {
  if (!request.shared) return {};
  return {1, 2, 4, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128};
}

}  // namespace primcache::strategies
