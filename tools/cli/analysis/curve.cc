#include "cli/analysis/curve.h"

#include <algorithm>
#include <list>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/terminal.h"
#include "primcache/sizing.h"

namespace primcache::cli {
namespace {

// oneDNN's cache: least recently used, with a slot for each nested primitive.
class OneDnnModel {
 public:
  OneDnnModel(const std::vector<SeenOp>& ops, size_t capacity)
      : ops_(ops), capacity_(capacity), places_(ops.size(), order_.end()) {}

  bool Create(uint32_t op) {
    if (Use(op)) return true;
    for (uint32_t nested : ops_[op].nested) Use(nested);
    return false;
  }
  size_t bytes() const { return bytes_; }

 private:
  // That of a nested one is in its parent's estimate.
  size_t BytesOf(uint32_t op) const {
    const Totals& totals = ops_[op].totals;
    return totals.executions + totals.hits + totals.misses > 0 ? ops_[op].bytes
                                                               : 0;
  }

  bool Use(uint32_t op) {
    if (places_[op] != order_.end()) {
      order_.splice(order_.end(), order_, places_[op]);
      return true;
    }
    places_[op] = order_.insert(order_.end(), op);
    bytes_ += BytesOf(op);
    if (order_.size() > capacity_) {
      bytes_ -= BytesOf(order_.front());
      places_[order_.front()] = order_.end();
      order_.pop_front();
    }
    return false;
  }

  const std::vector<SeenOp>& ops_;
  const size_t capacity_;
  std::list<uint32_t> order_;
  std::vector<std::list<uint32_t>::iterator> places_;
  size_t bytes_ = 0;
};

void Count(const SeenOp& op, bool hit, size_t bytes, Modelled& modelled) {
  if (hit) return;
  ++modelled.misses;
  modelled.peak_bytes = std::max(modelled.peak_bytes, bytes);
  const uint64_t compiles =
      op.totals.first_time_misses + op.totals.misses_after_eviction;
  if (compiles > 0)
    modelled.compile_seconds +=
        op.totals.compile_seconds / static_cast<double>(compiles);
}

ModelCheck CheckAt(const Activity& activity, size_t capacity) {
  ModelCheck check;
  check.checked = true;
  check.capacity = capacity;
  OneDnnModel model(activity.ops, capacity);
  for (const auto& [op, miss] : activity.look_ups) {
    const bool hit = model.Create(op);
    check.predicted_misses += hit ? 0 : 1;
    check.wrong += hit == miss ? 1 : 0;
  }
  return check;
}

// An inner product that runs on a matmul kernel has created that matmul.
bool HidesNested(const SeenOp& op) {
  return op.totals.misses > 0 && op.nested.empty() &&
         op.kind == "inner_product" &&
         absl::StrContains(op.implementation, "matmul");
}

}  // namespace

CurvePoint ModelAt(const Activity& activity, size_t capacity) {
  CurvePoint point = {capacity, {}, {}};
  OneDnnModel onednn(activity.ops, capacity);
  CacheModel ours(capacity);
  for (const LookUp& look_up : activity.look_ups) {
    const SeenOp& op = activity.ops[look_up.op];
    const bool onednn_hit = onednn.Create(look_up.op);
    const bool our_hit = ours.Use(look_up.op, op.bytes);
    Count(op, onednn_hit, onednn.bytes(), point.onednn);
    Count(op, our_hit, ours.bytes(), point.primcache);
  }
  return point;
}

ModelCheck CheckModel(const Activity& activity,
                      std::span<const size_t> likely) {
  if (activity.source != FileSort::kLog || !activity.knows_hits) {
    return {
        .verdict =
            "The file has no create lines to check the model against, so each "
            "execution is taken as a look-up."};
  }
  ModelCheck check = CheckAt(activity, kOneDnnDefaultCapacity);
  std::vector<size_t> others(likely.begin(), likely.end());
  for (size_t capacity = 1; capacity <= 65536; capacity *= 2)
    others.push_back(capacity);
  others.push_back(0);
  const bool hidden = std::ranges::any_of(activity.ops, HidesNested);
  // Hidden primitives would pass for a smaller capacity.
  for (size_t i = 0; i < others.size() && check.wrong > 0 && !hidden; ++i) {
    if (ModelCheck other = CheckAt(activity, others[i]); other.wrong == 0)
      check = other;
  }
  check.nested_hidden = hidden;
  check.verdict = absl::StrCat(
      "At a capacity of ", FormatCount(check.capacity), " the model gives ",
      FormatCount(check.predicted_misses), " misses and the log has ",
      FormatCount(activity.total.misses));
  if (check.exact()) {
    check.verdict += ": it predicts every create line.";
  } else if (hidden) {
    check.verdict +=
        ". The model is inexact: nested primitives take slots in oneDNN's "
        "cache, and this log hides them, so it may count up to 15% too few. "
        "Capture with ONEDNN_VERBOSE=profile,debuginfo=1.";
  } else {
    check.verdict +=
        ". The model is inexact: the log may start late, mix processes or "
        "thread counts, hide nested primitives, or be from another capacity, "
        "which --capacities can name.";
  }
  return check;
}

}  // namespace primcache::cli
