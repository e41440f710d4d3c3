// What shapes cost in each mode, on an encoder and on a decoder.

#include <algorithm>
#include <chrono>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/child.h"
#include "bench/harness.h"
#include "bench/transformer.h"
#include "cli/resident.h"

namespace primcache::bench {
namespace {

using Request = std::pair<int64_t, int64_t>;

constexpr int kLayers = 2;
constexpr std::pair<const char*, Shapes> kModes[] = {
    {"shared", Shapes::kShared}, {"adaptive", Shapes::kAdaptive}};

// For the encoder, 200 lengths of 8 to 512. For the decoder, a prompt and then
// a token at a time.
std::vector<Request> RequestsOf(bool encoder) {
  std::vector<Request> requests;
  for (int64_t length = encoder ? 8 : 32;
       length <= (encoder ? 512 : Transformer::kLongest); ++length)
    requests.emplace_back(encoder || length == 32 ? length : 1, length);
  if (!encoder) return requests;
  std::ranges::shuffle(requests, std::mt19937(1));
  requests.resize(200);
  return requests;
}

Options OptionsFor(Shapes shapes) {
  return {.take_over_onednn_cache = true, .shapes = shapes};
}

double Seconds(Transformer& model, Context& context, const Request& request) {
  const auto start = std::chrono::steady_clock::now();
  model.Run(context, request.first, request.second);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

// The sides take turns request by request, and each goes first in its turn.
// Each has a model of its own, so that none finds another's weights in the
// CPU's caches.
void AddTimes(bool encoder, const std::string& name, Figures& figures) {
  const std::vector<Request> requests = RequestsOf(encoder);
  Transformer models[] = {Transformer(kLayers), Transformer(kLayers),
                          Transformer(kLayers)};
  Context steady({.capacity = kUnlimited,
                  .budget_bytes = kUnlimited,
                  .take_over_onednn_cache = true,
                  .shapes = Shapes::kExact});
  for (const Request& request : requests) Seconds(models[2], steady, request);
  steady.AwaitBackgroundWork();
  Context shared(OptionsFor(Shapes::kShared));
  Context adaptive(OptionsFor(Shapes::kAdaptive));
  Context* const contexts[] = {&shared, &adaptive, &steady};
  size_t turn = 0;
  const auto run_all = [&](const Request& request, auto record) {
    for (size_t i = 0; i < 3; ++i) {
      const size_t side = (turn + i) % 3;
      record(side, Seconds(models[side], *contexts[side], request));
    }
    ++turn;
  };
  double totals[3] = {};
  for (const Request& request : requests)
    run_all(request, [&](size_t side, double time) { totals[side] += time; });
  const auto note = [&](size_t side, std::string_view what, double value) {
    figures[absl::StrCat(kModes[side].first, what, "_", name)] = value;
    double& worst = figures[absl::StrCat(kModes[side].first, what)];
    worst = std::max(worst, value);
  };
  for (size_t side : {0, 1}) {
    note(side, "_cold_over_steady", totals[side] / totals[2]);
    note(side, "_cold_compiles",
         static_cast<double>(contexts[side]->GetStats().total.compiles));
  }

  // Lengths that are just past a size of block, which is the worst for them.
  double worst[2] = {};
  for (int64_t length : encoder ? std::vector<int64_t>{17, 65, 129}
                                : std::vector<int64_t>{33, 513}) {
    const Request request = {encoder ? length : 1, length};
    Timings times[3];
    for (int round = 0; round < 200; ++round) {
      run_all(request, [&](size_t side, double time) {
        if (round >= 140) times[side].push_back(time);
      });
    }
    for (size_t side : {0, 1})
      worst[side] = std::max(worst[side], Ratio(times[side], times[2]));
  }
  for (size_t side : {0, 1}) note(side, "_repeated_over_steady", worst[side]);
}

// With the packed weights.
double GrowthInMebibytes(bool encoder, Shapes shapes) {
  Transformer model(kLayers);
  {
    // Pages in oneDNN's own code, which is no part of any cache.
    Context other(OptionsFor(shapes));
    model.Run(other, 8, 8);
  }
  cli::ReturnFreeMemory();
  const double before = cli::ResidentBytes();
  Options options = OptionsFor(shapes);
  if (shapes == Shapes::kExact) options.budget_bytes = kUnlimited;
  Context context(options);
  for (const auto& [rows, history] : RequestsOf(encoder))
    model.Run(context, rows, history);
  return (cli::ResidentBytes() - before) / (1 << 20);
}

Figures MeasureTimes() {
  Figures figures;
  for (bool encoder : {true, false}) {
    const std::string name = encoder ? "encoder" : "decoder";
    AddTimes(encoder, name + "_1_thread", figures);
    UseThreads(2);
    AddTimes(encoder, name + "_2_threads", figures);
    UseThreads(1);
  }
  return figures;
}

Figures MeasureShapesGrowth() {
  Figures figures = {{"exact_growth_encoder_mib", InChild([] {
                        return GrowthInMebibytes(true, Shapes::kExact);
                      })}};
  for (const auto& mode : kModes) {
    figures[absl::StrCat(mode.first, "_growth_mib")] = std::max(
        InChild([&] { return GrowthInMebibytes(true, mode.second); }),
        InChild([&] { return GrowthInMebibytes(false, mode.second); }));
  }
  return figures;
}

const Registration kTimes(
    {{"shared_cold_over_steady", "adaptive_cold_over_steady",
      "shared_repeated_over_steady", "adaptive_repeated_over_steady"},
     MeasureTimes});
const Registration kShapesGrowth({{"shared_growth_mib", "adaptive_growth_mib"},
                                  MeasureShapesGrowth});

}  // namespace

}  // namespace primcache::bench
