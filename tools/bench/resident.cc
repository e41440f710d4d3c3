// Whether the budget holds as the operating system measures it.

#include "cli/resident.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/harness.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

constexpr size_t kBudget = size_t{64} << 20;
constexpr int64_t kShapes = 5000;

struct Buffers {
  std::vector<float> src = std::vector<float>(kShapes * 64, 0.25F);
  std::vector<float> weights = std::vector<float>(size_t{64} * 64, 0.5F);
  std::vector<float> dst = std::vector<float>(kShapes * 64, 1);
};

using Op = void (*)(Context&, Buffers&, int64_t size);

void Convolve(Context& context, Buffers& b, int64_t width) {
  Must(Convolution(context, {b.src, {1, 3, 4, width}},
                   {b.weights, {16, 3, 3, 3}}, {b.dst, {1, 16, 4, width}},
                   {.pad_begin = {1}}));
}

void Multiply(Context& context, Buffers& b, int64_t rows) {
  Must(Matmul(context, {b.src, {rows, 64}}, {b.weights, {64, 64}},
              {b.dst, {rows, 64}},
              {.bias = {b.weights, {64}}, .post_ops = {Algorithm::kGeluErf}}));
}

void Mix(Context& context, Buffers& b, int64_t size) {
  const ConstTensor src(b.src, {size, 64});
  const Tensor dst(b.dst, {size, 64});
  switch (size % 5) {
    case 0:
      return Convolve(context, b, size);
    case 1:
      return Multiply(context, b, size);
    case 2:
      return Must(InnerProduct(context, src, {b.weights, {64, 64}}, dst));
    case 3:
      return Must(Softmax(context, src, dst));
    default:
      return Must(Eltwise(context, src, dst, Algorithm::kTanh));
  }
}

// The kernel's own high-water mark, so that no peak falls between samples.
double PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

double Growth(Op op, int threads) {
  Context context({.budget_bytes = kBudget, .take_over_onednn_cache = true});
  std::vector<Buffers> buffers(threads);
  // Pages in oneDNN's own code, which is no part of any cache.
  for (int size = 1; size <= 10; ++size) op(context, buffers[0], size);
  context.Clear();
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
    Fail(absl::UnavailableError("cannot reset the peak resident size"));
  }
  const double before = cli::ResidentBytes();
  {
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      running.emplace_back([&, thread] {
        for (int64_t size = 1 + thread; size <= kShapes; size += threads)
          op(context, buffers[thread], size);
      });
    }
  }
  return PeakResidentBytes() - before;
}

// So that one measurement's heap does not shape the next.
double GrowthInChild(Op op, int threads) {
  auto* const result =
      static_cast<double*>(mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fork();
  if (child == 0) {
    *result = Growth(op, threads);
    _exit(0);
  }
  if (int status = 0;
      child < 0 || waitpid(child, &status, 0) != child || status != 0) {
    Fail(absl::InternalError("the process that measures memory failed"));
  }
  const double growth = *result;
  munmap(result, sizeof(double));
  return growth;
}

Figures MeasureResident() {
  const std::pair<const char*, Op> ops[] = {
      {"convolutions", Convolve}, {"matmuls", Multiply}, {"mix", Mix}};
  Figures figures;
  double& worst = figures["rss_over_budget"];
  for (const auto& [name, op] : ops) {
    for (int threads : {1, 2}) {
      const double ratio = GrowthInChild(op, threads) / kBudget;
      figures[absl::StrCat("rss_over_budget_", name, "_", threads)] = ratio;
      worst = std::max(worst, ratio);
    }
  }
  return figures;
}

const Registration kResident({{"rss_over_budget"}, MeasureResident});

}  // namespace
}  // namespace primcache::bench
