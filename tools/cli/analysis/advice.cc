#include "cli/analysis/advice.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <tuple>

#include "absl/strings/str_cat.h"

#include "cli/status_macros.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

double Gain(const Bucketing& one) {
  return one.compile_seconds_saved - one.padding_seconds;
}

class Adviser {
 public:
  explicit Adviser(Advice& advice)
      : advice_(advice),
        activity_(advice.activity),
        now_(At(advice.check.capacity)) {}

  void Recommend() {
    RegisterWeights();
    AvoidReferenceKernels();
    KeepLayouts();
    StartWarm();
    Resize();
    Bucket();
    Share();
    std::vector<Recommendation>& all = advice_.recommendations;
    // Under 1% of the time, or a few MiB, is not worth a change.
    std::erase_if(all, [&](const Recommendation& one) {
      return one.seconds_saved <= activity_.total.seconds() / 100 &&
             one.bytes_saved < (8 << 20);
    });
    std::ranges::sort(all, std::greater(), [](const Recommendation& one) {
      return std::tuple(one.seconds_saved, one.bytes_saved);
    });
  }

 private:
  bool ours() const { return activity_.source == FileSort::kTrace; }
  CurvePoint At(size_t capacity) const {
    const auto known =
        std::ranges::find(advice_.curve, capacity, &CurvePoint::capacity);
    return known != advice_.curve.end() ? *known : ModelAt(activity_, capacity);
  }
  const Modelled& Of(const CurvePoint& point) const {
    return ours() ? point.primcache : point.onednn;
  }
  // A trace does not say which of our limits evicted, so this gives both, and
  // neither below its default.
  std::string SettingFor(const CurvePoint& point) const {
    if (!ours())
      return absl::StrCat("ONEDNN_PRIMITIVE_CACHE_CAPACITY=", point.capacity);
    const size_t mebibytes = point.primcache.peak_bytes >> 20;
    return absl::StrCat(
        "PRIMCACHE_BUDGET=", std::max<size_t>(mebibytes + mebibytes / 4, 256),
        "MiB PRIMCACHE_CAPACITY=", std::max<size_t>(point.capacity, 4096));
  }

  template <typename Select>
  Totals Sum(Select select) const {
    Totals totals;
    for (const SeenOp& op : activity_.ops) {
      if (select(op)) totals += op.totals;
    }
    return totals;
  }
  void Add(Recommendation one) {
    advice_.recommendations.push_back(std::move(one));
  }

  void RegisterWeights() {
    const Totals packs =
        Sum([](const SeenOp& op) { return op.repacks_weights; });
    Add({"weights",
         absl::StrCat("Pack the weights once. They were reordered ",
                      FormatCount(packs.executions), " times, in ",
                      FormatSeconds(packs.execute_seconds), "."),
         "primcache::Weights(weights); in PyTorch, "
         "torch.jit.optimize_for_inference(model)",
         packs.execute_seconds});
  }

  void AvoidReferenceKernels() {
    const Totals slow = Sum(std::mem_fn(&SeenOp::reference));
    Add({"reference",
         absl::StrCat("Avoid the reference kernels, which took ",
                      FormatSeconds(slow.execute_seconds),
                      ". Another layout or type usually has a fast one; this "
                      "shows why oneDNN passed those over."),
         "ONEDNN_VERBOSE=dispatch", slow.execute_seconds});
  }

  void KeepLayouts() {
    const Totals moves = Sum([](const SeenOp& op) {
      if (!op.typed || op.typed->kind != OpKind::kReorder || op.packs_weights)
        return false;
      const TensorDesc* src = op.typed->Find(Arg::kSrc);
      const TensorDesc* dst = op.typed->Find(Arg::kDst);
      return src != nullptr && dst != nullptr && src->dims.size() >= 4 &&
             src->layout != dst->layout;
    });
    Add({"layout",
         absl::StrCat(
             "Keep images in one layout from op to op. Converting them took ",
             FormatSeconds(moves.execute_seconds), "."),
         "primcache::Layout::ChannelsLast(); in PyTorch, "
         "model.to(memory_format=torch.channels_last)",
         moves.execute_seconds});
  }

  void StartWarm() {
    const Totals& total = activity_.total;
    if (total.first_time_misses == 0) return;
    const double seconds = At(activity_.ops.size()).onednn.compile_seconds;
    Add({"warm",
         absl::StrCat("Compile before serving. ",
                      FormatCount(total.first_time_misses), " of the ",
                      FormatCount(total.misses),
                      " misses were first sightings, which no capacity cures. "
                      "They took ",
                      FormatSeconds(seconds),
                      ours() ? "." : ". This needs primcache in the program."),
         "PRIMCACHE_MANIFEST=model.manifest", seconds});
  }

  void Resize() {
    const Totals& total = activity_.total;
    const size_t all = std::bit_ceil(activity_.ops.size());
    const Modelled best = Of(At(all));
    // The least capacity that is about as good as the one that it is held
    // against.
    const auto least_like = [&](const Modelled& target) {
      CurvePoint point = At(16);
      while (point.capacity < all &&
             Of(point).misses > target.misses + target.misses / 50)
        point = At(2 * point.capacity);
      return point;
    };
    if (activity_.knows_hits &&
        total.misses_after_eviction > total.first_time_misses) {
      const CurvePoint larger = least_like(best);
      Add({"capacity",
           absl::StrCat("Make the cache larger. ",
                        FormatCount(total.misses_after_eviction),
                        " misses came after an eviction. It would hold about ",
                        FormatBytes(Of(larger).peak_bytes),
                        ours() ? ", which both limits must allow, and any "
                                 "limit of the session's own."
                               : "."),
           SettingFor(larger),
           total.compile_seconds - Of(larger).compile_seconds});
      return;
    }
    const CurvePoint smaller = least_like(Of(now_));
    if (ours() || smaller.capacity >= now_.capacity) return;
    const auto saved = static_cast<double>(Of(now_).peak_bytes) -
                       static_cast<double>(Of(smaller).peak_bytes);
    Add({"shrink",
         absl::StrCat("A smaller cache misses about as often, in ",
                      FormatBytes(saved), " less."),
         SettingFor(smaller), 0, saved});
  }

  // The multiple that gains most time; failing that, for the memory, the
  // coarsest that adds 5% to the time or less.
  void Bucket() {
    const auto rank = [](const Bucketing& one) {
      return std::pair(std::max(Gain(one), 0.0), one.multiple);
    };
    const Bucketing* best = nullptr;
    for (const Bucketing& one : advice_.bucketing) {
      const bool cheap = -Gain(one) <= activity_.total.execute_seconds / 20;
      if (cheap && (best == nullptr || rank(one) > rank(*best))) best = &one;
    }
    if (best == nullptr ||
        best->signatures > activity_.distinct_signatures * 3 / 4)
      return;
    const double held =
        static_cast<double>(std::min(Of(now_).peak_bytes, best->bytes));
    Add({"bucket",
         absl::StrCat("Pad the input (", advice_.input, ") to a multiple of ",
                      best->multiple, ". That leaves about ",
                      FormatCount(best->signatures), " of ",
                      FormatCount(activity_.distinct_signatures),
                      " signatures, in ", FormatBytes(best->bytes),
                      ". It saves ", FormatSeconds(best->compile_seconds_saved),
                      " of compiling and adds ",
                      FormatSeconds(best->padding_seconds), " of work."),
         absl::StrCat("size = primcache::RoundUpToBucket(size, ",
                      best->multiple, ")"),
         std::max(Gain(*best), 0.0),
         static_cast<double>(Of(now_).peak_bytes) - held});
  }

  void Share() {
    const Sharing& shared = advice_.sharing;
    const Modelled& now = Of(now_);
    if (shared.compiles > now.misses / 2) return;
    Add({"shapes",
         absl::StrCat(
             "Share primitives between shapes. That takes ",
             FormatCount(shared.compiles), " compiles and ",
             FormatBytes(shared.bytes), ", in place of ",
             FormatCount(now.misses), " and ", FormatBytes(now.peak_bytes),
             ". Shared primitives can run up to half again as long, which "
             "is not counted here.",
             ours() ? "" : " This needs primcache in the program."),
         "PRIMCACHE_SHAPES=shared",
         now.compile_seconds *
             (1 - static_cast<double>(shared.compiles) /
                      static_cast<double>(std::max<uint64_t>(now.misses, 1))),
         std::max(0.0, static_cast<double>(now.peak_bytes) -
                           static_cast<double>(shared.bytes))});
  }

  Advice& advice_;
  const Activity& activity_;

  const CurvePoint now_;
};

}  // namespace

absl::StatusOr<Advice> MakeAdvice(const AdviceOptions& options) {
  Advice advice;
  Activity& activity = advice.activity;
  TRY(Assign(activity, ReadActivity(options.files, Keep::kLookUps)));
  if (activity.source == FileSort::kSnapshot) {
    return absl::InvalidArgumentError(
        "a snapshot does not say in what order the ops ran; give a verbose log "
        "or a trace, or read it with stats or top");
  }
  if (activity.look_ups.empty())
    return absl::InvalidArgumentError("no op was created or run in it");
  std::vector<size_t> capacities = options.capacities;
  if (capacities.empty()) {
    for (size_t capacity = 16;
         capacities.empty() || capacity / 2 < activity.ops.size();
         capacity *= 2)
      capacities.push_back(capacity);
  }
  for (size_t capacity : capacities)
    advice.curve.push_back(ModelAt(activity, capacity));
  advice.check = CheckModel(activity, options.capacities);
  advice.families = FindFamilies(activity);
  if (const Family* input = InputFamily(advice.families)) {
    advice.input = absl::StrCat(SizesText(*input), " in the first ",
                                activity.ops[input->members[0]].kind);
    advice.bucketing = EstimateBucketing(activity, *input, options.multiples,
                                         advice.check.capacity);
  }
  std::ranges::stable_sort(
      advice.families, std::greater(),
      [](const Family& family) { return family.members.size(); });
  advice.sharing = EstimateSharing(activity);
  Adviser(advice).Recommend();
  return advice;
}

}  // namespace primcache::cli
