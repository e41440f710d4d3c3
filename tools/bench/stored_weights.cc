// What weights cost to pack, to hold, and to run in each of their forms.

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "bench/child.h"
#include "bench/harness.h"
#include "cli/resident.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

// The layers of a small language model.
constexpr int64_t kStoredWidth = 576;
constexpr int64_t kWide = 1536;
constexpr int64_t kStoredRows = 128;

struct Rows {
  absl::Status Apply(Context& context, const Weights& weights, int64_t rows) {
    const Dims& dims = weights.desc().dims;
    return InnerProduct(context, {src, {rows, dims[1]}}, weights,
                        {dst, {rows, dims[0]}});
  }
  std::vector<float> src = std::vector<float>(kStoredRows * kWide, 0.25F);
  std::vector<float> dst = src;
};

double HeldOverSize() {
  Context context({.take_over_onednn_cache = true});
  Rows rows;
  const auto hand_over = [](const Dims& dims) {
    const auto values =
        std::make_shared<std::vector<float>>(dims[0] * dims[1], 1);
    return Weights::HandOver({*values, dims}, values);
  };
  const auto load_and_run = [&](int layers) {
    std::vector<Weights> all;
    for (int layer = 0; layer < layers; ++layer) {
      for (const Dims& dims :
           {Dims{kStoredWidth, kStoredWidth},
            Dims{kStoredWidth / 3, kStoredWidth}, Dims{kWide, kStoredWidth},
            Dims{kStoredWidth, kWide}})
        all.push_back(hand_over(dims));
    }
    for (int64_t count : {int64_t{1}, int64_t{7}, kStoredRows}) {
      for (const Weights& weights : all)
        Must(rows.Apply(context, weights, count));
    }
    return all;
  };
  // Compiles what the layers need.
  load_and_run(1);
  cli::ReturnFreeMemory();
  const double before = cli::ResidentBytes();
  double size = 0;
  const std::vector<Weights> model = load_and_run(30);
  for (const Weights& weights : model)
    size += static_cast<double>(weights.bytes());
  return (cli::ResidentBytes() - before) / size;
}

// Both sides write to memory that is new to the process, as packing must.
double PackOverCopy() {
  Context context({.take_over_onednn_cache = true});
  Rows rows;
  const std::vector<std::vector<float>> layers(
      8, std::vector<float>(kWide * kStoredWidth, 1));
  const size_t bytes = layers[0].size() * sizeof(float);
  std::vector<double> ratios;
  std::deque<Weights> packed;
  std::vector<std::shared_ptr<char[]>> copies;
  for (size_t round = 0; round < 64; ++round) {
    const auto before = context.GetStats().weights.pack_time;
    packed.emplace_back(ConstTensor(layers[round % 8], {kWide, kStoredWidth}));
    Must(rows.Apply(context, packed.back(), 1));
    const std::chrono::duration<double> packing =
        context.GetStats().weights.pack_time - before;
    const auto start = std::chrono::steady_clock::now();
    std::memcpy(copies.emplace_back(new char[bytes]).get(),
                layers[(round + 4) % 8].data(), bytes);
    ratios.push_back(packing / (std::chrono::steady_clock::now() - start));
  }
  return Median(ratios);
}

// Over more weights than a CPU's caches hold, as in a decoder.
void AddFormsOverF32(int64_t rows, const std::string& suffix,
                     Figures& figures) {
  constexpr int kStoredLayers = 96;
  constexpr int64_t kGroups = kStoredWidth / 32;
  Context context({.take_over_onednn_cache = true});
  Rows buffers;
  const std::vector<float> values(kStoredWidth * kWide, 0.75F);
  const std::vector<float> scales(kGroups * kWide, 1);
  const Quantization by_column = {.weights_scale = {scales, {kWide}}};
  const Quantization by_group = {.weights_scale = {scales, {kGroups, kWide}}};
  const std::tuple<const char*, DataType, LinearOptions> forms[] = {
      {"f32", DataType::kF32, {}},
      {"dynamic_int8",
       DataType::kS8,
       {.quantization = by_column, .dynamic_int8 = true}},
      {"int8_weights", DataType::kS8, {.quantization = by_column}},
      {"grouped_int8_weights", DataType::kS8, {.quantization = by_group}},
      {"grouped_int4_weights", DataType::kS4, {.quantization = by_group}}};
  std::vector<Side> sides;
  for (const auto& form : forms) {
    std::vector<Weights> layers;
    layers.reserve(kStoredLayers);
    for (int i = 0; i < kStoredLayers; ++i)
      layers.emplace_back(
          ConstTensor(values.data(), values.size() * sizeof(float),
                      {std::get<1>(form), {kStoredWidth, kWide}}));
    sides.push_back({[&, layers](benchmark::State& state) {
      for (auto _ : state) {
        for (const Weights& weights : layers)
          Must(Matmul(context, {buffers.src, {rows, kStoredWidth}}, weights,
                      {buffers.dst, {rows, kWide}}, std::get<2>(form)));
      }
    }});
  }
  const std::vector<Timings> times = Interleave(sides, 7);
  for (size_t i = 1; i < times.size(); ++i)
    figures[std::get<0>(forms[i]) + suffix] = Ratio(times[i], times[0]);
}

const Registration kHeld({{"held_over_size", "pack_over_copy"}, [] {
                            return Figures{
                                {"held_over_size", InChild(HeldOverSize)},
                                {"pack_over_copy", InChild(PackOverCopy)}};
                          }});
const Registration kForms({{"dynamic_int8_over_f32"}, [] {
                             Figures figures;
                             AddFormsOverF32(1, "_over_f32", figures);
                             AddFormsOverF32(kStoredRows, "_128_rows_over_f32",
                                             figures);
                             return figures;
                           }});

}  // namespace
}  // namespace primcache::bench
