#include "cli/footprint.h"

#include <cmath>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "cli/json.h"
#include "cli/replay/data.h"
#include "cli/resident.h"
#include "cli/terminal.h"
#include "primcache/status_macros.h"

namespace primcache::cli {
namespace {

// With fewer ops of a sort, whole pages drown the figure.
constexpr size_t kLeastOps = 8;
constexpr size_t kMostOps = 200;
constexpr double kNearEnough = 1.15;

// $0 is a size that varies.
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
constexpr std::string_view kOps[] = {
    "matmul src=f32:$0x384 weights=f32:384x384 dst=f32:$0x384",
    "matmul src=f32:$0x384 weights=f32:384x384 bias=f32:384 dst=f32:$0x384 "
    "post_op=eltwise_gelu_erf",
    "matmul src=f32:4x$0x64 weights=f32:4x64x$0:transposed dst=f32:4x$0x$0",
    "matmul src=u8:$0x256 weights=s8:256x256 dst=f32:$0x256",
    "inner_product src=f32:$0x256 weights=f32:768x256 bias=f32:768 "
    "dst=f32:$0x768",
    "convolution src=f32:1x3x8x$0 weights=f32:16x3x3x3 dst=f32:1x16x8x$0 "
    "pad_begin=1",
    "convolution src=f32:1x32x8x$0:aBcd8b weights=f32:32x32x3x3:ABcd8b8a "
    "dst=f32:1x32x8x$0:aBcd8b pad_begin=1",
    "convolution src=f32:1x32x8x$0:acdb weights=f32:32x32x3x3:any "
    "dst=f32:1x32x8x$0:acdb pad_begin=1",
    "convolution src=f32:1x32x8x$0:acdb weights=f32:32x32x3x3:any "
    "dst=f32:1x32x8x$0:acdb pad_begin=1 post_op=eltwise_relu",
    "convolution src=f32:1x32x8x$0:acdb weights=f32:64x32x1x1:any "
    "dst=f32:1x64x8x$0:acdb",
    "convolution src=f32:1x32x8x$0:acdb weights=f32:32x1x3x3:any "
    "dst=f32:1x32x8x$0:acdb pad_begin=1 groups=32",
    "eltwise src=f32:$0x64 dst=f32:$0x64 algorithm=eltwise_gelu_erf",
    "softmax src=f32:$0x$0 dst=f32:$0x$0 algorithm=softmax_accurate axis=1",
    "reorder src=f32:$0x64 dst=f32:$0x64:ba",
    "deconvolution src=f32:1x32x8x$0:acdb weights=f32:32x32x3x3:any "
    "dst=f32:1x32x8x$0:acdb pad_begin=1",
    "pooling src=f32:1x32x8x$0:acdb dst=f32:1x32x8x$0:acdb "
    "algorithm=pooling_max kernel=3 pad_begin=1",
    "layer_normalization src=f32:$0x64 dst=f32:$0x64 scale=f32:64 shift=f32:64 "
    "epsilon=1e-05",
    "binary src=f32:$0x64 src=f32:64 dst=f32:$0x64 algorithm=binary_add",
    "rnn src=f32:$0x2x64 weights=f32:1x1x64x4x64:any "
    "weights_state=f32:1x1x64x4x64:any bias=f32:1x1x4x64 dst=f32:$0x2x64 "
    "algorithm=vanilla_lstm",
    "rnn src=f32:$0x2x32 weights=f32:1x1x32x3x32 weights_state=f32:1x1x32x3x32 "
    "dst=f32:$0x2x32 algorithm=vanilla_gru",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

Workload BuiltInOps(Context& context) {
  WorkloadBuilder builder(context);
  for (std::string_view pattern : kOps) {
    for (int size = 3; size < 400; size += 5) {
      const std::string text = absl::Substitute(pattern, size);
      builder.Add(text,
                  [&](Types) { return RebuiltOp{*ParseSignature(text), {}}; });
    }
  }
  return builder.Take();
}

// What the estimate depends on.
std::string SortOf(Context& context, const Signature& op) {
  const Description description = *Describe(context, op);
  std::string sort =
      absl::StrCat(Name(op.kind), " ", description.implementation,
                   description.copies ? " and copies" : "");
  for (const PostOpDesc& post_op : op.post_ops)
    absl::StrAppend(&sort, " +", Name(post_op.algorithm));
  return sort;
}

struct Measurement {
  double resident = 0;
  double estimated = 0;
};

// For each primitive, leaving out the first, which pays for one-time set-up.
absl::StatusOr<Measurement> Measure(Context& context, const Workload& workload,
                                    Outputs& outputs,
                                    std::span<const uint32_t> ops) {
  const auto sample = [&] {
    context.AwaitBackgroundWork();
    context.Trim();
    return Measurement{ResidentBytes(),
                       static_cast<double>(context.GetStats().bytes.total())};
  };
  context.Clear();
  Measurement before;
  for (uint32_t op : ops) {
    RETURN_IF_ERROR(
        Execute(context, workload.ops[op], outputs.Prepare(op, false)));
    if (op == ops[0]) before = sample();
  }
  const Measurement after = sample();
  const auto count = static_cast<double>(ops.size() - 1);
  return Measurement{(after.resident - before.resident) / count,
                     (after.estimated - before.estimated) / count};
}

}  // namespace

absl::Status Footprint(const FootprintOptions& options) {
  Context context({.capacity = kUnlimited,
                   .budget_bytes = kUnlimited,
                   .estimate_percent = 100,
                   .take_over_onednn_cache = true,
                   .shapes = Shapes::kExact});
  RETURN_IF_ERROR(context.status());
  Workload workload;
  ASSIGN_OR_RETURN(workload, options.files.empty()
                                 ? BuiltInOps(context)
                                 : LoadLogs(context, options.files));
  std::map<std::string, std::vector<uint32_t>> sorts;
  for (uint32_t op = 0; op < workload.ops.size(); ++op) {
    std::vector<uint32_t>& ops = sorts[SortOf(context, workload.ops[op])];
    if (ops.size() < kMostOps) ops.push_back(op);
  }
  std::erase_if(
      sorts, [](const auto& sort) { return sort.second.size() < kLeastOps; });
  if (sorts.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "measuring needs ", kLeastOps, " distinct ops of one implementation"));
  }

  const Inputs inputs(workload);
  Outputs outputs(workload, inputs);
  Table table("lrrrr");
  table.Add({"", "ops", "resident", "estimated", "ratio"});
  Json rows = Json::array();
  // An average would hide one kernel that is twice its estimate.
  double worst = 0;
  std::string worst_sort;
  for (const auto& [sort, ops] : sorts) {
    Measurement each;
    ASSIGN_OR_RETURN(each, Measure(context, workload, outputs, ops));
    if (each.resident / each.estimated > worst) {
      worst = each.resident / each.estimated;
      worst_sort = sort;
    }
    table.Add({sort, FormatCount(ops.size()), FormatBytes(each.resident),
               FormatBytes(each.estimated),
               absl::StrFormat("%.2f", each.resident / each.estimated)});
    rows.push_back({{"implementation", sort},
                    {"ops", ops.size()},
                    {"resident_bytes", each.resident},
                    {"estimated_bytes", each.estimated}});
  }
  const int percent = std::max(1, static_cast<int>(std::ceil(100 * worst)));
  if (options.json) {
    std::cout << ToText({{"primitives", rows},
                         {"estimate_percent", percent},
                         {"worst", worst_sort}});
    return absl::OkStatus();
  }
  std::cout << table.Text() << "\nThe largest for its estimate is "
            << worst_sort << ".\n"
            << (worst <= kNearEnough
                    ? "No setting is needed.\n"
                    : absl::StrCat("To hold the budget even if it fills the "
                                   "cache: PRIMCACHE_ESTIMATE_PERCENT=",
                                   percent, "\n"));
  return absl::OkStatus();
}

}  // namespace primcache::cli
