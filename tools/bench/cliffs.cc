// Whether any op is slower with a post-op or a scale than the same work is as
// separate calls.

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/harness.h"
#include "primcache/execute.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

using enum Algorithm;

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
constexpr std::string_view kOps[] = {
    "matmul src=f32:64x576 weights=f32:576x576:registered dst=f32:64x576",
    "matmul src=f32:64x576 weights=f32:576x576 dst=f32:64x576",
    "matmul src=f32:12x128x64 weights=f32:12x64x128:transposed "
    "dst=f32:12x128x128",
    "matmul src=u8:32x576 weights=s8:576x576:registered dst=f32:32x576",
    "matmul src=s8:2x32x576 weights=s8:576x576:registered dst=f32:2x32x576",
    "matmul src=f32:32x576 weights=s8:576x576:registered dst=f32:32x576 "
    "weights_scale=f32:576",
    "inner_product src=f32:64x576 weights=f32:576x576:registered "
    "dst=f32:64x576",
    "inner_product src=u8:32x576 weights=s8:576x576:registered dst=f32:32x576",
    "convolution src=f32:1x64x28x28:acdb weights=f32:64x64x3x3:registered "
    "dst=f32:1x64x28x28:acdb pad_begin=1",
    "convolution src=f32:1x64x28x28 weights=f32:64x64x3x3:registered "
    "dst=f32:1x64x28x28 pad_begin=1",
    "convolution src=u8:1x64x28x28:acdb weights=s8:64x64x3x3:registered "
    "dst=f32:1x64x28x28:acdb pad_begin=1",
    "convolution src=f32:1x96x56x56:acdb weights=f32:96x1x3x3:registered "
    "dst=f32:1x96x56x56:acdb pad_begin=1 groups=96",
    "deconvolution src=f32:1x64x14x14:acdb weights=f32:64x64x4x4:registered "
    "dst=f32:1x64x28x28:acdb pad_begin=1 strides=2",
    "pooling src=f32:1x64x56x56:acdb dst=f32:1x64x28x28:acdb "
    "algorithm=pooling_max kernel=3 strides=2 pad_begin=1",
    "pooling src=f32:1x64x56x56 dst=f32:1x64x28x28 algorithm=pooling_max "
    "kernel=3 strides=2 pad_begin=1",
    "eltwise src=f32:64x1536 dst=f32:64x1536 algorithm=eltwise_swish alpha=1",
    "softmax src=f32:12x128x128 dst=f32:12x128x128 algorithm=softmax_accurate "
    "axis=2",
    "layer_normalization src=f32:128x768 dst=f32:128x768 scale=f32:768 "
    "shift=f32:768 epsilon=1e-05",
    "layer_normalization src=f32:2x64x768 dst=f32:2x64x768 scale=f32:768 "
    "algorithm=rms_norm epsilon=1e-05",
    "group_normalization src=f32:1x128x32x32:acdb dst=f32:1x128x32x32:acdb "
    "groups=32 epsilon=1e-05",
    "group_normalization src=f32:1x128x32x32 dst=f32:1x128x32x32 groups=32 "
    "epsilon=1e-05",
    "binary src=f32:128x768 src=f32:128x768 dst=f32:128x768 "
    "algorithm=binary_add",
    "binary src=f32:2x64x768 src=f32:768 dst=f32:2x64x768 algorithm=binary_add",
    "reduction src=f32:64x256x16 dst=f32:64x256x1 algorithm=reduction_mean",
    "resampling src=f32:1x64x28x28:acdb dst=f32:1x64x56x56:acdb "
    "algorithm=resampling_nearest",
    "resampling src=f32:1x64x28x28 dst=f32:1x64x56x56 "
    "algorithm=resampling_linear",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

// An op with something added, and the op that does that by itself.
struct Case {
  std::string name;
  Signature fused;
  Signature after;
};

std::vector<Case> CasesOf(const Signature& op) {
  const TensorDesc dst = *op.Find(Arg::kDst);
  const int last = dst.dims.size() - 1;
  std::vector<Case> cases;
  const auto add = [&](std::string name, Signature after,
                       std::vector<PostOpDesc> post_ops,
                       std::optional<Operand> operand) {
    Signature fused = op;
    fused.post_ops = std::move(post_ops);
    if (operand) fused.operands.push_back(*operand);
    after.operands.insert(after.operands.begin(), {Arg::kSrc, dst});
    after.operands.push_back({Arg::kDst, dst});
    cases.push_back({std::move(name), std::move(fused), std::move(after)});
  };
  for (Algorithm function : {kRelu, kGeluErf})
    add(std::string(Name(function)),
        {.kind = OpKind::kEltwise, .algorithm = function}, {{function}}, {});
  const auto binary = [](Algorithm algorithm, const TensorDesc& other) {
    return Signature{.kind = OpKind::kBinary,
                     .operands = {{Arg::kSrc, other}},
                     .algorithm = algorithm};
  };
  add("accumulate", binary(kAdd, dst), {{kAccumulate, 1}}, {});
  // Each lists the dims that the operand varies along.
  const std::pair<const char*, int> kinds[] = {{"one value", 0},
                                               {"dim 1", 2},
                                               {"the last dim", 1 << last},
                                               {"each row", (1 << last) - 1},
                                               {"full size", (2 << last) - 1}};
  for (const auto& [name, mask] : kinds) {
    TensorDesc other = {DataType::kF32, dst.dims,
                        mask == (2 << last) - 1 ? dst.layout : Layout()};
    for (int dim = 0; dim <= last; ++dim)
      other.dims[dim] = (mask >> dim & 1) != 0 ? dst.dims[dim] : 1;
    add(absl::StrCat("times ", name), binary(kMul, other), {{kMul}},
        Operand{Arg::kPostOp, other});
    if (mask == 0)
      add("dst_scale", binary(kDiv, other), {}, Operand{Arg::kDstScale, other});
    if (op.kind == OpKind::kMatmul &&
        op.Find(Arg::kSrc)->type != DataType::kF32 &&
        (mask == 0 || mask == (1 << last) - 1))
      add(absl::StrCat("src_scale of ", name), binary(kMul, other), {},
          Operand{Arg::kSrcScale, other});
  }
  return cases;
}

// Buffers for the ops of one case, which all have the same dst.
class Tensors {
 public:
  std::vector<Buffer> For(const Signature& op, bool in_place) {
    std::vector<Buffer> buffers;
    for (const Operand& operand : op.operands) {
      const size_t bytes = Must(ByteSize(operand.desc));
      const bool shared =
          operand.arg == Arg::kDst || (in_place && buffers.empty());
      // Aligned as a framework's tensors are. The bytes are 0.75 as a float.
      Lines& values = shared ? dst_ : others_.emplace_back();
      values.resize(bytes / sizeof(Line) + 1);
      buffers.push_back({values.data(), bytes});
      if (operand.registered)
        buffers.back() =
            weights_
                .emplace_back(ConstTensor(values.data(), bytes, operand.desc))
                .buffer();
    }
    return buffers;
  }

 private:
  struct alignas(64) Line {
    Line() { values.fill(0x3f3f3f3f); }
    std::array<uint32_t, 16> values;
  };
  using Lines = std::vector<Line>;
  Lines dst_;
  std::deque<Lines> others_;
  std::deque<Weights> weights_;
};

Figures MeasureCliffs() {
  Context context({.shapes = Shapes::kExact});
  std::vector<std::pair<double, std::string>> ratios;
  for (std::string_view text : kOps) {
    const Signature op = Must(ParseSignature(text));
    for (const Case& one : CasesOf(op)) {
      Tensors tensors;
      const std::vector<Buffer> fused = tensors.For(one.fused, false);
      const std::vector<Buffer> first = tensors.For(op, false);
      const std::vector<Buffer> second = tensors.For(one.after, true);
      // Not every op takes every addition.
      if (!Execute(context, one.fused, fused).ok() ||
          !Execute(context, op, first).ok())
        continue;
      const auto seconds = [&](bool together) {
        const auto start = std::chrono::steady_clock::now();
        Must(Execute(context, together ? one.fused : op,
                     together ? fused : first));
        if (!together) Must(Execute(context, one.after, second));
        return std::chrono::duration<double>(std::chrono::steady_clock::now() -
                                             start)
            .count();
      };
      Timings times[2];
      for (double spent = 0;
           times[0].size() < 3 || (spent < 0.03 && times[0].size() < 41);) {
        for (bool together : {false, true}) {
          // The first call brings this side's tensors into the CPU's caches.
          spent += seconds(together);
          times[together ? 0 : 1].push_back(seconds(together));
        }
      }
      ratios.emplace_back(
          Ratio(times[0], times[1]),
          absl::StrCat(one.name, ", on ",
                       Must(Describe(context, one.fused)).implementation, ": ",
                       text));
    }
  }
  std::ranges::sort(ratios, std::greater());
  const auto over = std::ranges::count_if(
      ratios, [](const auto& one) { return one.first > 1.2; });
  for (const auto& [ratio, name] :
       std::span(ratios).first(std::max<size_t>(over, 3)))
    std::cerr << "  " << ratio << " with " << name << '\n';
  return {{"fused_over_separate", ratios[0].first},
          {"fused_cases", static_cast<double>(ratios.size())},
          {"fused_cases_over_1.2", static_cast<double>(over)},
          {"fused_median_over_separate", ratios[ratios.size() / 2].first}};
}

const Registration kCliffs({{"fused_over_separate"}, MeasureCliffs});

}  // namespace

}  // namespace primcache::bench
