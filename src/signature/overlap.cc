#include "signature/overlap.h"

#include <algorithm>
#include <span>

#include "absl/container/inlined_vector.h"
#include "signature/layout.h"

namespace primcache {
namespace {

// Any multiple of `step` up to `most` times it.
struct Term {
  int64_t step;
  int64_t most;
  // What it and the smaller ones add up to at most.
  int64_t reach = 0;
};
using Terms = absl::InlinedVector<Term, 2 * kMaxRank + 1>;

void Add(Terms& terms, int64_t step, int64_t most) {
  if (step == 0 || most == 0) return;
  const auto same = std::ranges::find(terms, step, &Term::step);
  same != terms.end() ? static_cast<void>(same->most += most)
                      : terms.push_back({step, most});
}

// Each of the tensor's bytes is at a sum of these.
void AddBytes(Terms& terms, const TensorDesc& desc) {
  const int64_t width = BitWidth(desc.type) / 8;
  if (desc.layout.kind() != Layout::Kind::kStrided || width == 0)
    return Add(terms, 1, static_cast<int64_t>(SpanBytes(desc)) - 1);
  Add(terms, 1, width - 1);
  for (int dim = 0; dim < desc.dims.size(); ++dim)
    Add(terms, desc.layout.strides()[dim] * width, desc.dims[dim] - 1);
}

bool CanSumTo(std::span<const Term> terms, int64_t sum, int& patience) {
  if (terms.empty()) return sum == 0;
  const Term& term = terms.back();
  const int64_t rest = term.reach - term.step * term.most;
  for (int64_t times = std::min(term.most, sum / term.step);
       times >= 0 && sum - times * term.step <= rest; --times) {
    --patience;
    if (patience < 0 || CanSumTo(terms.first(terms.size() - 1),
                                 sum - times * term.step, patience))
      return true;
  }
  return false;
}

}  // namespace

bool ShareAByte(const TensorDesc& first, const TensorDesc& second,
                int64_t distance) {
  // Counted back from its last, the second's bytes are at the same sums.
  const int64_t sum = distance + static_cast<int64_t>(SpanBytes(second)) - 1;
  Terms terms;
  AddBytes(terms, first);
  AddBytes(terms, second);
  std::ranges::sort(terms, {}, &Term::step);
  int64_t reach = 0;
  for (Term& term : terms) term.reach = reach += term.step * term.most;
  int patience = 1 << 20;
  return sum >= 0 && CanSumTo(terms, sum, patience);
}

}  // namespace primcache
