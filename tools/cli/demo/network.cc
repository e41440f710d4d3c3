#include "cli/demo/network.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

constexpr int64_t kLeastSide = 96;
constexpr int64_t kMostSide = 320;

std::vector<float> Seeded(int64_t count, float size) {
  std::minstd_rand random(count);
  std::vector<float> values(count);
  for (float& value : values)
    value = std::uniform_real_distribution(-size, size)(random);
  return values;
}

class TypedOps final : public Runner {
 public:
  explicit TypedOps(Context& context) : context_(context) {}

  absl::Status Run(const Layer& layer, const Images& images) override {
    const Layout last = Layout::ChannelsLast();
    const ConstTensor src(images.from, images.src, last);
    const Tensor dst(images.to, images.dst, last);
    if (layer.weights.empty())
      return Pooling(context_, src, dst,
                     {.kernel = {layer.side},
                      .strides = {layer.stride},
                      .pad_begin = {layer.side / 2}});
    auto found = weights_.find(&layer);
    if (found == weights_.end())
      found = weights_.emplace(&layer, Weights({layer.weights, layer.filter()}))
                  .first;
    ConvolutionOptions options = {.bias = {layer.bias, {layer.outputs}},
                                  .strides = {layer.stride},
                                  .pad_begin = {layer.side / 2},
                                  .groups = layer.groups};
    if (!images.added.empty())
      options.post_ops.push_back(
          {Algorithm::kAdd, {images.added, images.dst, last}});
    if (layer.most)
      options.post_ops.push_back(
          std::isinf(*layer.most) ? PostOp(Algorithm::kRelu)
                                  : PostOp(Algorithm::kClip, 0, *layer.most));
    return Convolution(context_, src, found->second, dst, options);
  }

 private:
  Context& context_;
  std::map<const Layer*, Weights> weights_;
};

}  // namespace

std::vector<ImageSize> RandomSizes(size_t count) {
  std::mt19937 random(1);
  const auto side = [&] {
    return kLeastSide +
           static_cast<int64_t>(random() % (kMostSide - kLeastSide + 1));
  };
  std::vector<ImageSize> sizes;
  for (std::set<ImageSize> seen; sizes.size() < count;) {
    if (const ImageSize size = {side(), side()}; seen.insert(size).second)
      sizes.push_back(size);
  }
  return sizes;
}

std::unique_ptr<Runner> OnPrimcache(Context& context) {
  return std::make_unique<TypedOps>(context);
}

Network::Network() { buffers_[0] = Seeded(3 * kMostSide * kMostSide, 1); }

int Network::Add(Layer layer, int from, int kept, int added) {
  layer.from = from;
  layer.added = added;
  for (layer.to = 1; layer.to == from || layer.to == kept || layer.to == added;)
    ++layer.to;
  if (const int64_t terms = layer.groups == 0 ? 0
                                              : layer.inputs / layer.groups *
                                                    layer.side * layer.side) {
    layer.weights =
        Seeded(layer.outputs * terms, std::sqrt(4 / static_cast<float>(terms)));
    layer.bias = Seeded(layer.outputs, 0.1F);
  }
  // No layer has more results than 96 for each four pixels.
  buffers_[layer.to].resize(24 * kMostSide * kMostSide);
  return layers_.emplace_back(std::move(layer)).to;
}

Network Network::Dense() {
  Network net;
  int x = net.Add({3, 64, 7, 2, INFINITY}, 0);
  x = net.Add({64, 64, 3, 2, {}, /*groups=*/0}, x);
  int64_t inputs = 64;
  for (int64_t outputs : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const int64_t stride = outputs / inputs;
    const int y = net.Add({inputs, outputs, 3, stride, INFINITY}, x);
    if (stride > 1) x = net.Add({inputs, outputs, 1, stride}, x, y);
    x = net.Add({outputs, outputs, 3, 1, INFINITY}, y, x, x);
    inputs = outputs;
  }
  return net;
}

Network Network::Light() {
  // Each has its outputs, its blocks and its first block's stride.
  constexpr int64_t kStages[][3] = {{24, 2, 2}, {32, 3, 2},  {64, 4, 2},
                                    {96, 3, 1}, {160, 3, 2}, {320, 1, 1}};
  Network net;
  int x = net.Add({3, 32, 3, 2, 6}, 0);
  x = net.Add({32, 16, 1}, net.Add({32, 32, 3, 1, 6, 32}, x));
  int64_t inputs = 16;
  for (const auto& [outputs, blocks, stride] : kStages) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t wide = 6 * inputs;
      const int y = net.Add({wide, wide, 3, block == 0 ? stride : 1, 6, wide},
                            net.Add({inputs, wide, 1, 1, 6}, x), x);
      x = net.Add({wide, outputs, 1}, y, x, block > 0 ? x : -1);
      inputs = outputs;
    }
  }
  net.Add({inputs, 1280, 1, 1, 6}, x);
  return net;
}

absl::StatusOr<double> Network::Run(Runner& runner, ImageSize size) {
  std::array<Dims, 4> dims = {Dims{1, 3, size.height, size.width}};
  const auto start = std::chrono::steady_clock::now();
  for (const Layer& layer : layers_) {
    const Dims& src = dims[layer.from];
    dims[layer.to] = {1, layer.outputs, (src[2] - 1) / layer.stride + 1,
                      (src[3] - 1) / layer.stride + 1};
    RETURN_IF_ERROR(runner.Run(
        layer, {src, dims[layer.to], buffers_[layer.from], buffers_[layer.to],
                layer.added < 0 ? std::span<float>() : buffers_[layer.added]}));
  }
  const Dims& last = dims[layers_.back().to];
  result_ =
      std::span(buffers_[layers_.back().to]).first(last[1] * last[2] * last[3]);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

double Network::DifferenceFrom(const Network& other) const {
  double difference = 0;
  double largest = 0;
  for (size_t i = 0; i < result_.size(); ++i) {
    // Written so that a NaN stays.
    if (const double each = std::abs(result_[i] - other.result_[i]);
        !(each <= difference))
      difference = each;
    if (std::isnan(difference)) return difference;
    largest = std::max<double>(largest, std::abs(other.result_[i]));
  }
  return difference / largest;
}

}  // namespace primcache::cli
