// The workload that a replay runs when it is given no file.

#include <cmath>
#include <random>
#include <string_view>

#include "absl/strings/substitute.h"
#include "cli/replay/workload.h"

namespace primcache::cli {
namespace {

constexpr int kRequests = 3000;
constexpr int kLongest = 48;

// $0 is the number of tokens, and $1 the width of an image strip.
constexpr std::string_view kOps[] = {
    "matmul src=f32:$0x64 weights=f32:64x192 bias=f32:192 dst=f32:$0x192",
    "matmul src=f32:2x$0x32 weights=f32:2x32x$0:transposed dst=f32:2x$0x$0",
    "softmax src=f32:2x$0x$0 dst=f32:2x$0x$0 algorithm=softmax_accurate axis=2",
    "matmul src=f32:2x$0x$0 weights=f32:2x$0x32 dst=f32:2x$0x32",
    "reorder src=f32:2x$0x32 dst=f32:2x$0x32:bac",
    ("matmul src=f32:$0x64 weights=f32:64x128 bias=f32:128 dst=f32:$0x128 "
     "post_op=eltwise_gelu_erf"),
    "inner_product src=f32:$0x128 weights=f32:64x128 bias=f32:64 dst=f32:$0x64",
    ("convolution src=f32:1x3x4x$1 weights=f32:16x3x3x3:Acdb8a "
     "dst=f32:1x16x4x$1:aBcd8b pad_begin=1 post_op=eltwise_relu"),
    "eltwise src=f32:1x16x4x$1 dst=f32:1x16x4x$1 algorithm=eltwise_logistic",
};

}  // namespace

Workload BuiltInWorkload(Context& context) {
  WorkloadBuilder builder(context);
  std::mt19937 random(1);
  for (int request = 0; request < kRequests; ++request) {
    // Short requests are the commonest, as in most services.
    const double draw = static_cast<double>(random()) / std::mt19937::max();
    const int tokens = static_cast<int>(std::pow(kLongest, draw));
    for (std::string_view pattern : kOps) {
      const std::string text = absl::Substitute(pattern, tokens, 2 * tokens);
      builder.Add(text, [&](Types) -> absl::StatusOr<RebuiltOp> {
        absl::StatusOr<Signature> signature = ParseSignature(text);
        if (!signature.ok()) return signature.status();
        RebuiltOp op = {*std::move(signature), {}};
        // Another CPU may prefer other blocked layouts.
        op.chosen.assign(op.signature.operands.size(),
                         op.signature.kind == OpKind::kConvolution);
        return op;
      });
    }
  }
  return builder.Take();
}

}  // namespace primcache::cli
