// Whether the budget holds as the operating system measures it.

#include "cli/resident.h"

#include <algorithm>
#include <fstream>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "bench/child.h"
#include "bench/harness.h"
#include "primcache/execute.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

constexpr size_t kBudget = size_t{32} << 20;
constexpr int kShapes = 2000;
constexpr size_t kBufferBytes = size_t{4} << 20;

struct Workload {
  std::string_view name;
  // Signatures that take turns, between semicolons. $0 is the size that varies,
  // $1 is twice that, and $2 and $3 are small ones that vary with it.
  std::string_view ops;
  // They share the sizes.
  int threads = 1;
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma)
constexpr std::string_view kFused =
    "matmul src=f32:$0x64 weights=f32:64x64 bias=f32:64 dst=f32:$0x64 "
    "post_op=eltwise_gelu_erf";
constexpr std::string_view kMix =
    "convolution src=f32:1x3x4x$0 weights=f32:16x3x3x3 dst=f32:1x16x4x$0 "
    "pad_begin=1;"
    "matmul src=f32:$0x64 weights=f32:64x64 dst=f32:$0x64 post_op=eltwise_relu;"
    "inner_product src=f32:$0x64 weights=f32:64x64 dst=f32:$0x64;"
    "softmax src=f32:$0x64 dst=f32:$0x64 algorithm=softmax_accurate axis=1;"
    "eltwise src=f32:$0x64 dst=f32:$0x64 algorithm=eltwise_tanh";
constexpr Workload kWorkloads[] = {
    {"matmul", "matmul src=f32:$0x64 weights=f32:64x64 dst=f32:$0x64"},
    {"matmul_fused", kFused},
    {"matmul_fused_two_threads", kFused, 2},
    {"matmul_int8", "matmul src=u8:$0x64 weights=s8:64x64 dst=f32:$0x64"},
    {"inner_product",
     "inner_product src=f32:$0x64 weights=f32:64x64 dst=f32:$0x64"},
    {"conv_nchw",
     "convolution src=f32:1x16x4x$0 weights=f32:16x16x3x3 dst=f32:1x16x4x$0 "
     "pad_begin=1"},
    {"conv_channels_last",
     "convolution src=f32:1x16x4x$0:acdb weights=f32:16x16x3x3 "
     "dst=f32:1x16x4x$0:acdb pad_begin=1"},
    {"conv_dilated",
     "convolution src=f32:1x16x8x$0:acdb weights=f32:16x16x3x3 "
     "dst=f32:1x16x8x$0:acdb pad_begin=6 dilations=6"},
    {"conv_depthwise",
     "convolution src=f32:1x32x4x$0:acdb weights=f32:32x1x3x3 "
     "dst=f32:1x32x4x$0:acdb pad_begin=1 groups=32"},
    {"deconvolution",
     "deconvolution src=f32:1x16x2x$0:acdb weights=f32:16x16x4x4 "
     "dst=f32:1x16x4x$1:acdb pad_begin=1 strides=2"},
    {"pooling_nchw",
     "pooling src=f32:1x20x4x$1 dst=f32:1x20x2x$0 algorithm=pooling_max "
     "kernel=3 strides=2 pad_begin=1"},
    {"lstm",
     "rnn src=f32:$2x$3x32 weights=f32:1x1x32x4x32 "
     "weights_state=f32:1x1x32x4x32 dst=f32:$2x$3x32 algorithm=vanilla_lstm"},
    {"gru",
     "rnn src=f32:$2x$3x32 weights=f32:1x1x32x3x32 "
     "weights_state=f32:1x1x32x3x32 dst=f32:$2x$3x32 algorithm=vanilla_gru"},
    {"mix", kMix},
    {"mix_two_threads", kMix, 2},
};
// NOLINTEND(bugprone-suspicious-missing-comma)

// One thread's buffers.
class Runner {
 public:
  explicit Runner(const Workload& workload)
      : ops_(absl::StrSplit(workload.ops, ';')) {}

  void Run(Context& context, int size) {
    const Signature op = Must(ParseSignature(
        absl::Substitute(ops_[size % ops_.size()], size, 2 * size,
                         1 + size % 50, 1 + size / 50)));
    std::vector<Buffer> buffers;
    buffers.reserve(op.operands.size());
    for (const Operand& operand : op.operands)
      buffers.push_back(
          {(IsOutput(operand.arg) ? output_ : input_).data(), kBufferBytes});
    Must(Execute(context, op, buffers));
  }

 private:
  const std::vector<std::string_view> ops_;
  std::vector<float> input_ = std::vector<float>(kBufferBytes / 4, 0x1p-6F);
  std::vector<float> output_ = input_;
};

// The kernel's own high-water mark, so that no peak falls between samples.
double PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

// A thread of the host's, which allocates and frees within about a megabyte.
void Churn(const std::stop_token& stop) {
  std::mt19937 random(1);
  std::vector<std::string> blocks(64);
  while (!stop.stop_requested()) {
    for (int i = 0; i < 16; ++i)
      std::string(random() % 32768, 'x').swap(blocks[random() % blocks.size()]);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

double Growth(const Workload& workload) {
  const Options options = {.budget_bytes = kBudget,
                           .take_over_onednn_cache = true};
  std::vector<Runner> runners(workload.threads, Runner(workload));
  const std::jthread host(Churn);
  {
    // Pages in oneDNN's own code, which is no part of any cache.
    Context other(options);
    for (int size = 1; size <= 10; ++size) runners[0].Run(other, size);
  }
  cli::ReturnFreeMemory();
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
    Fail(absl::UnavailableError("cannot reset the peak resident size"));
  }
  const double before = cli::ResidentBytes();
  Context context(options);
  const auto run = [&](int thread) {
    for (int size = 1 + thread; size <= kShapes; size += workload.threads)
      runners[thread].Run(context, size);
  };
  {
    std::vector<std::jthread> others;
    for (int thread = 1; thread < workload.threads; ++thread)
      others.emplace_back(run, thread);
    run(0);
  }
  return PeakResidentBytes() - before;
}

Figures MeasureResident() {
  Figures figures;
  double worst = 0;
  double least = 1e9;
  for (const Workload& workload : kWorkloads) {
    const double ratio = InChild([&] { return Growth(workload); }) / kBudget;
    figures[absl::StrCat("rss_over_budget_", workload.name)] = ratio;
    worst = std::max(worst, ratio);
    least = std::min(least, ratio);
  }
  figures["rss_over_budget"] = worst;
  figures["least_rss_over_budget"] = least;
  return figures;
}

const Registration kResident({{"rss_over_budget"}, MeasureResident});

}  // namespace

}  // namespace primcache::bench
