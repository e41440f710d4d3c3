// Tensors as our own loops see them, and the loops that every strategy may
// need: element-wise chains and reductions, over any dims and layouts.

#ifndef PRIMCACHE_STRATEGIES_VIEWS_H_
#define PRIMCACHE_STRATEGIES_VIEWS_H_

#include <array>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/chain.h"
#include "signature/layout.h"
#include "strategies/strategy.h"

namespace primcache::strategies {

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

  absl::InlinedVector<kernels::Link, 2> links;
  std::vector<View> operands;
};

// Fails unless our loops can run on the device and read the op's tensors, apart
// from any weights that it multiplies by.
absl::Status CheckReadable(const Request& request);

// The cost of an op that is wholly on our own loops. A user's own op gets a
// generated kernel if there is one, as the manual says, but a part need not pay
// for a compile.
inline double OwnLoopsCost(const Request& request) {
  return request.is_part || request.shared ? 0.99 : 1.5;
}

// How many of `each` it takes to hold `total`.
inline int64_t Count(int64_t total, int64_t each) {
  return (total + each - 1) / each;
}

// The threads that this much work is worth waking, at about a nanosecond for
// each six units.
int ThreadsFor(int64_t work, const Plan& plan);

// Tensors of the same dims as rows and columns: one dim gives the columns, and
// the others are counted through as one list of rows.
class Walk {
 public:
  using Visit = absl::FunctionRef<void(const kernels::Block* blocks,
                                       int64_t done, int64_t rows)>;

  // `order` has the dims of the rows, outermost first. `column` may be -1.
  Walk(const Dims& dims, const Dims& order, int column,
       std::span<const View> views);

  int64_t rows() const { return ElementCount(counts_); }
  // Whether that view's rows of `columns` lie end to end.
  bool IsDense(size_t view, int64_t columns) const;
  // Calls `visit` with a block of each view, for each run of evenly spaced
  // rows. `starts` has the views' addresses.
  void ForEachRun(std::byte* const* starts, int64_t first, int64_t count,
                  int64_t column, Visit visit) const;

 private:
  struct Steps {
    kernels::Block block;
    std::array<int64_t, kMaxRank> outer;
  };
  Dims counts_;
  std::vector<Steps> views_;
};

// The places of `first`, and then those of the chain's operands. The views
// likewise.
std::vector<View> ViewsOf(std::initializer_list<View> first,
                          const Chain& chain);
Places PlacesOf(std::span<const View> views);

// to = chain(from), over `dims`.
void AddPointwise(const Dims& dims, const View& from, const Chain& chain,
                  const View& to, Plan& plan);

// Folds chain(from) over the dims in which `to_dims` has 1, by kAdd, kMul, kMax
// or kMin. Returns a plain array of floats in the scratchpad.
View AddFold(const Dims& dims, const View& from, const Chain& chain,
             Algorithm fold, const Dims& to_dims, Plan& plan);

// to = chain(function(from)), where `function` takes whole rows along `axis`.
// It gets the addresses of `extra`. No view may have runs.
using RowFunction =
    std::function<void(const float* from, std::byte* const* extra, float* to)>;
void AddRows(const Dims& dims, int axis, const View& from, const Places& extra,
             RowFunction function, const Chain& chain, const View& to,
             Plan& plan);

}  // namespace primcache::strategies

#endif  // PRIMCACHE_STRATEGIES_VIEWS_H_
