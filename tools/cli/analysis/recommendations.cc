#include "cli/analysis/recommendations.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/terminal.h"

namespace primcache::cli {
namespace {

double Gain(const Bucketing& one) {
  return one.compile_seconds_saved - one.padding_seconds;
}

constexpr std::string_view kOptimize =
    "model = primcache.torch.optimize(model)";

bool IsOneOf(const SeenOp& op, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, op.kind) != kinds.end();
}

// Whether primcache.torch would take it. It leaves batched products to PyTorch.
bool IsLinearOrConvolution(const SeenOp& op) {
  if (!op.typed ||
      !IsOneOf(op, {"matmul", "inner_product", "convolution", "deconvolution"}))
    return false;
  const TensorDesc* src = op.typed->Find(Arg::kSrc);
  const TensorDesc* weights = op.typed->Find(Arg::kWeights);
  return src != nullptr && weights != nullptr && src->type == DataType::kF32 &&
         (op.kind != "matmul" || weights->dims.size() == 2);
}

bool HasHalfFloats(const SeenOp& op) {
  return op.typed &&
         std::ranges::any_of(op.typed->operands, [](const Operand& operand) {
           return BitWidth(operand.desc.type) == 16;
         });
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
      return one.seconds_saved <= activity_.seconds() / 100 &&
             one.bytes_saved < (8 << 20);
    });
    for (Recommendation& one : all) one.text += PredictedGain(one);
    std::ranges::sort(all, std::greater(), [](const Recommendation& one) {
      return std::tuple(one.seconds_saved, one.bytes_saved);
    });
  }

 private:
  bool ours() const { return activity_.source == FileSort::kTrace; }
  std::string PredictedGain(const Recommendation& one) const {
    std::vector<std::string> gains;
    if (one.seconds_saved > 0) {
      gains.push_back(
          absl::StrCat(FormatSeconds(one.seconds_saved), " (",
                       FormatShare(one.seconds_saved / activity_.seconds()),
                       " of the time in oneDNN)"));
    }
    if (one.bytes_saved >= (1 << 20))
      gains.push_back(FormatBytes(one.bytes_saved));
    return absl::StrCat(" Predicted gain: ", absl::StrJoin(gains, " and "),
                        ".");
  }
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
                      FormatCount(packs.executions), " times.",
                      ours() ? "" : " In PyTorch, this line does it."),
         std::string(ours() ? "primcache::Weights(weights)" : kOptimize),
         packs.execute_seconds});
  }

  // The likely reason why oneDNN had no better kernel, and the way out.
  Recommendation CureFor(const SeenOp& op) const {
    const auto has = [&](std::string_view mark) {
      return absl::StrContains(op.signature, mark);
    };
    if (HasHalfFloats(op) || has("f16:"))
      return {"",
              "it has no fast kernel for these 16-bit floats on this CPU. Run "
              "the op in f32.",
              ours() ? "primcache::DataType::kF32" : "model = model.float()"};
    if (!ours() && IsLinearOrConvolution(op))
      return {"",
              "its fast kernels do not take these layouts or post-ops. In "
              "PyTorch, this line runs the op as fast steps.",
              std::string(kOptimize)};
    const std::string_view cause =
        has("zero-point") || has("zero_point") || has("scale") || has("s8") ||
                has("u8")
            ? "its fast kernels do not take these integer types, scales or "
              "zero points. Try u8 by s8, with one scale and no zero point for "
              "the weights."
        : has("post-ops") || has("post_op")
            ? "its fast kernels do not take these post-ops. Run them as ops of "
              "their own."
        : absl::StrContains(activity_.header.instruction_set, "AArch64")
            ? "this build has no Arm kernel for the op. Try a newer oneDNN "
              "that is built with the Arm Compute Library."
            : "its fast kernels do not take these layouts. Make the tensors "
              "dense and alike in layout, or let oneDNN choose them.";
    return {
        "",
        absl::StrCat(
            cause,
            " With this setting, oneDNN says why it passed over each kernel."),
        "ONEDNN_VERBOSE=dispatch"};
  }

  // One piece of advice for each cure, which names its costliest op.
  void AvoidReferenceKernels() {
    std::map<std::string, std::pair<const SeenOp*, Recommendation>> cures;
    for (const SeenOp& op : activity_.ops) {
      if (!op.reference()) continue;
      const Recommendation cure = CureFor(op);
      auto& [worst, all] =
          cures.try_emplace(cure.text, &op, cure).first->second;
      if (op.totals.execute_seconds > worst->totals.execute_seconds)
        worst = &op;
      all.seconds_saved += op.totals.execute_seconds;
    }
    for (const auto& [text, cure] : cures) {
      Add({"reference",
           absl::StrCat("Avoid the slow reference kernel ",
                        cure.first->implementation, ", which runs ",
                        ShortName(*cure.first),
                        ". oneDNN probably chose it because ", text),
           cure.second.setting, cure.second.seconds_saved});
    }
  }

  // An image is what a convolution reads or writes. Any other tensor with 4
  // dims, such as an attention's heads, has its layout for a reason.
  void KeepLayouts() {
    absl::flat_hash_set<std::string> images;
    bool volumes = false;
    for (const SeenOp& op : activity_.ops) {
      if (!op.typed || !IsOneOf(op, {"convolution", "deconvolution"})) continue;
      for (const Arg arg : {Arg::kSrc, Arg::kDst}) {
        const TensorDesc* image = op.typed->Find(arg);
        if (image == nullptr || image->dims.size() < 4) continue;
        images.insert(absl::StrJoin(image->dims, "x"));
        volumes |= image->dims.size() == 5;
      }
    }
    const auto plain = [](const TensorDesc& desc) {
      const std::string tag = desc.layout.tag();
      return desc.layout == Layout() || tag == "abcd" || tag == "abcde";
    };
    const Totals moves = Sum([&](const SeenOp& op) {
      if (!op.typed || op.typed->kind != OpKind::kReorder || op.packs_weights)
        return false;
      const TensorDesc* src = op.typed->Find(Arg::kSrc);
      const TensorDesc* dst = op.typed->Find(Arg::kDst);
      return src != nullptr && dst != nullptr && plain(*src) != plain(*dst) &&
             images.contains(absl::StrJoin(src->dims, "x"));
    });
    Add({"layout",
         absl::StrCat(
             "Keep images channels-last from op to op. They were converted ",
             FormatCount(moves.executions), " times.",
             ours() ? "" : " In PyTorch, this line does it."),
         ours() ? "primcache::Layout::ChannelsLast()"
                : absl::StrCat(
                      "model = model.to(memory_format=torch.channels_last",
                      volumes ? "_3d)" : ")"),
         moves.execute_seconds});
  }

  void StartWarm() {
    const Totals& total = activity_.total;
    if (total.first_time_misses == 0) return;
    const CurvePoint all = At(std::bit_ceil(activity_.ops.size()));
    const std::string why = absl::StrCat(
        "Compile before serving. ", FormatCount(total.first_time_misses),
        " of the ", FormatCount(total.misses),
        " misses were first sightings, which no capacity cures.");
    if (ours())
      return Add({"warm", why, "PRIMCACHE_MANIFEST=model.manifest",
                  all.onednn.compile_seconds});
    const std::string room =
        all.capacity <= now_.capacity
            ? ""
            : absl::StrCat(", with ", SettingFor(all), " (about ",
                           FormatBytes(all.onednn.peak_bytes), ")");
    Add({"warm",
         absl::StrCat(why,
                      " Run the model once on each size of input at start-up",
                      room, "."),
         "for x in one_input_of_each_size: model(x)",
         all.onednn.compile_seconds});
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
    // Padding a sequence would change a recurrent op's last state.
    if (best == nullptr || activity_.by_kind.contains("rnn") ||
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
         ours() ? absl::StrCat("size = primcache::RoundUpToBucket(size, ",
                               best->multiple, ")")
                : absl::StrCat("size += -size % ", best->multiple),
         std::max(Gain(*best), 0.0),
         static_cast<double>(Of(now_).peak_bytes) - held});
  }

  void Share() {
    const Sharing& shared = advice_.sharing;
    const Modelled& now = Of(now_);
    if (shared.compiles > now.misses / 2) return;
    if (!ours() && 2 * Sum(IsLinearOrConvolution).compile_seconds <
                       activity_.total.compile_seconds)
      return;
    Add({"shapes",
         absl::StrCat(
             "Share primitives between shapes. That takes ",
             FormatCount(shared.compiles), " compiles and ",
             FormatBytes(shared.bytes), ", in place of ",
             FormatCount(now.misses), " and ", FormatBytes(now.peak_bytes),
             ". Shared primitives can run up to half again as long, which "
             "is not counted here.",
             ours() ? "" : " In PyTorch, this line does it."),
         std::string(ours() ? "PRIMCACHE_SHAPES=shared" : kOptimize),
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

void Recommend(Advice& advice) { Adviser(advice).Recommend(); }

}  // namespace primcache::cli
