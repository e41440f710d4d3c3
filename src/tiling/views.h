// Tensors as our own loops see them, and the element-wise functions over them.

#ifndef PRIMCACHE_TILING_VIEWS_H_
#define PRIMCACHE_TILING_VIEWS_H_

#include <array>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/chain.h"
#include "signature/layout.h"
#include "tiling/costs.h"
#include "tiling/request.h"

namespace primcache::tiling {

// Whether our loops can read it: its elements are whole bytes, and only its
// channels may be in blocks, which are full.
bool IsReadable(const TensorDesc& desc);

struct View {
  View() = default;
  // For a readable tensor.
  View(const TensorDesc& desc, const Place& start);
  View(const Signature& op, Arg arg, int nth = 0);
  // A plain array of floats.
  static View Dense(const Dims& dims, const Place& start) {
    return {TensorDesc{DataType::kF32, dims}, start};
  }
  // This one of one dim, lying along `dim` and repeated along the others.
  View Along(int dim) const;

  Place place;
  DataType type = DataType::kF32;
  // In elements, and 0 where the tensor has one element.
  std::array<int64_t, kMaxRank> strides = {};
  // As in a Block, along dim 1.
  int64_t run = 1;
};

// Functions to apply in turn, and their operands, which broadcast.
struct Chain {
  Chain& Add(Algorithm algorithm, float alpha = 0, float beta = 0);
  Chain& Add(Algorithm algorithm, const View& operand, float alpha = 0);
  // Adds the op's post-ops, and then dst's quantization.
  Chain& Finish(const Signature& op);
  // Takes off the first function, if it is a ReLU or a clip.
  kernels::Bounds TakeBounds();
  // The same, if it adds an operand that lies as `dst` does. Returns the
  // operand's index, or -1.
  int TakeAddend(const View& dst);

  absl::InlinedVector<kernels::Link, 2> links;
  std::vector<View> operands;
};

// Fails unless our loops can run on the device and read the op's tensors, apart
// from any weights that it multiplies by.
absl::Status CheckReadable(const Request& request);

// The places of `first`, and then those of the chain's operands. The views
// likewise.
std::vector<View> ViewsOf(std::initializer_list<View> first,
                          const Chain& chain);
Places PlacesOf(std::span<const View> views);

}  // namespace primcache::tiling

#endif  // PRIMCACHE_TILING_VIEWS_H_
