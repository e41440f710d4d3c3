// Convolutions and linear layers of floats on our own product loop, which reads
// its rows where they lie. One packed layout serves every size.

#ifndef PRIMCACHE_TILING_OWN_PRODUCTS_H_
#define PRIMCACHE_TILING_OWN_PRODUCTS_H_

#include <functional>
#include <span>
#include "kernels/products.h"
#include "tiling/phases.h"

namespace primcache::tiling {

// Whether the op multiplies in f32, by registered weights.
bool SuitsOwnProducts(const Request& request);

// Where the rows of a product are.
struct RowSource {
  // Of a linear layer, and of one phase of a convolution.
  explicit RowSource(const Signature& op);
  RowSource(const Signature& op, const Phase& phase);

  struct Memory {
    std::byte* src;
    // Where the next row that has to be copied goes.
    float* copies;
    std::byte* room;
  };

  // Gives the address of each of `count` rows from `first` on.
  std::function<void(Memory& memory, int64_t first, int64_t count,
                     const float** rows)>
      find;
  // Of a row that is copied, which is by [tap, channel].
  int64_t inputs = 0;
  // The Scatter of the first group in a row that is not.
  absl::InlinedVector<int64_t, 9> offsets = {0};
  int64_t length = 0;
  int64_t step = 1;
  bool copies = false;
  // The share of a convolution's rows that are not copied.
  double in_place = 0;
  size_t room_bytes = 0;
};

// Multiplies rows, and takes their sums through the op's post-ops to dst.
class OwnProducts {
 public:
  static constexpr int64_t kMostRows = 96;
  // Of a tile, whose sums should still be in a core's cache for the post-ops.
  // A phase's joined pixels must have no more.
  static constexpr int64_t kMostOutputs = 512;

  struct Range {
    int64_t first;
    int64_t count;
  };

  // Of a linear layer, and of one phase of a convolution. The weights are in
  // Filters::kPanels.
  OwnProducts(const Signature& op, const Place& weights);
  OwnProducts(const Signature& op, const Phase& phase, const Place& weights);

  // The most rows for one Run().
  int64_t most_rows() const;
  // The places that Run() needs for up to that many rows and outputs.
  Places Reserve(int64_t rows, int64_t outputs, plan::Loop& loop) const;
  // Works out the outputs in `outputs` for the rows in `ranges`. They are whole
  // groups, or start a panel.
  void Run(std::byte* const* places, std::span<const Range> ranges,
           Range outputs) const;
  // Adds a loop that does so for all of them.
  void AddLoop(Plan& plan) &&;

 private:
  enum Position { kCopies, kRoom, kSums, kSrc, kWeights, kBias, kDst };

  struct Results {
    Dims dims;
    Dims order;
    int column;
    Chain chain;
    View dst;
  };

  static Results ResultsOf(const Signature& op);
  static Results ResultsOf(const Signature& op, const Phase& phase);
  OwnProducts(const Signature& op, RowSource source, Results results,
              const Taps& taps, const Place& weights);

  // The rows that were copied come first.
  void Multiply(std::byte* const* places, std::span<const float*> from,
                size_t copied, Range outputs, std::span<float*> to) const;

  RowSource source_;
  Filter filter_;
  int64_t joined_;
  // Of a row, in all its groups or joined pixels.
  int64_t outputs_;
  bool few_outputs_;
  bool has_bias_;
  // Whether the sums go straight to dst.
  bool in_dst_;
  // The post-ops that the product loop applies itself, and the others. The
  // first is the index of an operand to add, or -1.
  int addend_;
  kernels::Bounds bounds_;
  decltype(Chain::links) links_;
  // From kSrc on.
  Places places_;
  Walk results_;
};

}  // namespace primcache::tiling

#endif  // PRIMCACHE_TILING_OWN_PRODUCTS_H_
