// Two image networks with seeded weights, in f32 and channels-last.

#ifndef PRIMCACHE_CLI_DEMO_NETWORK_H_
#define PRIMCACHE_CLI_DEMO_NETWORK_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "primcache/primcache.h"

namespace primcache::cli {

struct ImageSize {
  friend auto operator<=>(const ImageSize&, const ImageSize&) = default;

  int64_t height;
  int64_t width;
};

// Different sizes with sides from 96 to 320, in a seeded random order.
std::vector<ImageSize> RandomSizes(size_t count);

// A convolution, or a max pooling if it has no weights.
struct Layer {
  Dims filter() const {
    return {groups, outputs / groups, inputs / groups, side, side};
  }

  int64_t inputs;
  int64_t outputs;
  int64_t side;
  int64_t stride = 1;
  // A ReLU holds the results below this, if there is one.
  std::optional<float> most = {};
  int64_t groups = 1;
  // The buffers that it reads and writes, and one that it adds, or -1.
  int from = 0;
  int to = 0;
  int added = -1;
  std::vector<float> weights = {};
  std::vector<float> bias = {};
};

// What a layer is run on.
struct Images {
  Dims src;
  Dims dst;
  std::span<const float> from;
  std::span<float> to;
  // It may be empty.
  std::span<const float> added;
};

// One way to run the layers.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual absl::Status Run(const Layer& layer, const Images& images) = 0;
};

std::unique_ptr<Runner> OnPrimcache(Context& context);
// oneDNN alone, with fused post-ops, and each layout of the weights packed
// once. If it `holds`, it keeps every primitive and its arguments. Otherwise it
// asks oneDNN, whose own cache may have the primitive. It may throw.
std::unique_ptr<Runner> OnOneDnn(bool holds);

class Network {
 public:
  // ResNet-18's layers, which are mostly dense and 3x3.
  static Network Dense();
  // MobileNetV2's, which are 1x1 and depthwise.
  static Network Light();

  // Returns the seconds that it took.
  absl::StatusOr<double> Run(Runner& runner, ImageSize size);
  // Of the last runs: the largest difference, over the largest result.
  double DifferenceFrom(const Network& other) const;

 private:
  Network();
  // Returns its buffer, which is none of those that it reads, nor `kept`.
  int Add(Layer layer, int from, int kept = -1, int added = -1);

  std::vector<Layer> layers_;
  // The first has the image.
  std::array<std::vector<float>, 4> buffers_;
  std::span<const float> result_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_DEMO_NETWORK_H_
