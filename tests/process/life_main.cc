// Ways for a process to end or to divide, each in a process of its own. The
// argument names one, and the exit status is 0 if all went well.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <iostream>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "primcache/custom.h"
#include "primcache/prefetch.h"
#include "primcache/primcache.h"
#include "primcache/profiler.h"
#include "primcache/warm_up.h"

namespace primcache {
namespace {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << what << '\n';
  std::_Exit(1);
}

// Large enough to be divided among threads.
absl::Status Multiply(Context& context, int64_t rows) {
  const std::vector<float> ones(size_t{128} * 128, 1);
  std::vector<float> dst(rows * 128);
  absl::Status status = Matmul(context, {ones, {rows, 128}},
                               Weights({ones, {128, 128}}), {dst, {rows, 128}});
  Require(!status.ok() || std::ranges::count(dst, 128) == std::ssize(dst),
          "wrong result");
  return status;
}

bool Says(const absl::Status& status, std::string_view phrase) {
  return status.message().find(phrase) != std::string_view::npos;
}

template <typename Body>
void InChild(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    std::_Exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  Require(status == 0, "the child failed or hung");
}

// Under SYCL or TBB a child can only be told why it cannot work.
bool WorksInChild(Context& context, int64_t rows) {
  const absl::Status status = Multiply(context, rows);
  return context.device().asynchronous() || DNNL_CPU_RUNTIME == DNNL_RUNTIME_TBB
             ? Says(status, "fork")
             : status.ok();
}

void ForkAfterParallelWork() {
  Context context;
  Require(Multiply(context, 64).ok(), "parent");
  InChild([&] {
    Require(WorksInChild(context, 64) && WorksInChild(context, 65), "child");
    InChild([&] { Require(WorksInChild(context, 66), "grandchild"); });
  });
  Require(Multiply(context, 64).ok(), "parent, afterwards");
}

void ForkDuringLookUps() {
  auto context = std::make_unique<Context>(Options{.capacity = 4});
  Require(Profiler::Instance().Start().ok(), "start");
  std::vector<std::jthread> threads;
  for (int session : {0, 7, -1}) {
    threads.emplace_back([&, session](const std::stop_token& stop) {
      set_cur_session_id(session);
      for (int i = 0; !stop.stop_requested(); ++i) {
        Require(Multiply(*context, 1 + i / 20 % 8).ok(), "thread");
        if (i % 50 == 0) context->Clear();
      }
    });
  }
  Require(Multiply(*context, 1).ok(), "parent");
  for (int round = 0; round < 60; ++round) {
    InChild([&] {
      for (int rows = 1; rows <= 6; ++rows)
        Require(WorksInChild(*context, rows), "child");
      Require(context->GetStats().total.misses > 0, "stats");
      Require(Profiler::Instance().Stop().ok(), "stop");
      if (!context->device().asynchronous()) context.reset();
    });
  }
}

void ForkDuringAStuckFactory() {
  Context context;
  std::promise<void> entered;
  std::promise<void> release;
  const std::jthread stuck([&] {
    GetPrimitive(context, "stuck",
                 [&](const dnnl::engine&, dnnl::primitive_attr&) {
                   entered.set_value();
                   release.get_future().wait();
                   return absl::AbortedError("released");
                 })
        .IgnoreError();
  });
  entered.get_future().wait();
  InChild([&] {
    Require(Says(Multiply(context, 1), "fork"), "no clear error");
    context.Clear();
  });
  release.set_value();
  Require(Multiply(context, 1).ok(), "parent");
}

// As with Python's lock, which a thread holds while it forks.
void ForkWhileAnOwnerWaitsForTheHost() {
  Context context;
  std::mutex hosts;
  std::promise<void> releasing;
  std::unique_lock hold(hosts);
  const std::jthread packer([&] {
    const std::vector<float> ones(size_t{32} * 32 * 9, 1);
    std::vector<float> dst(32);
    const Weights weights = Weights::HandOver(
        {ones, {32, 32, 3, 3}}, {ones.data(), [&](const void*) {
                                   releasing.set_value();
                                   const std::lock_guard wait(hosts);
                                 }});
    Require(Convolution(context, {ones, {1, 32, 3, 3}, Layout::ChannelsLast()},
                        weights, {dst, {1, 32, 1, 1}})
                .ok(),
            "op");
  });
  releasing.get_future().wait();
  InChild([&] { Require(WorksInChild(context, 5), "child"); });
  hold.unlock();
}

void ForkWithALoader() {
  Context context;
  auto loader = std::make_unique<PrefetchLoader>(
      context, [] { return std::vector<ConstTensor>(); });
  InChild([&] {
    Require(Says(loader->Next().status(), "fork"), "no clear error");
    loader.reset();
  });
  Require(loader->Next().ok(), "parent");
}

// Leaves compiles queued, and a warm-up under way.
std::unique_ptr<WarmUp> StartBackgroundWork(Context& context) {
  for (int rows = 2; rows < 60; ++rows)
    Require(Multiply(context, rows).ok(), "op");
  Manifest manifest;
  Require(
      manifest
          .AddRange("inner_product src=f32:*x64 weights=f32:64x64 dst=f32:*x64",
                    1, 2000)
          .ok(),
      "range");
  return std::make_unique<WarmUp>(context, manifest);
}

void ForkWithCompilesPending() {
  auto context =
      std::make_unique<Context>(Options{.compile_in_background = true});
  auto warm_up = StartBackgroundWork(*context);
  for (int round = 0; round < 10; ++round) {
    InChild([&] {
      Require(WorksInChild(*context, 59) && WorksInChild(*context, 61),
              "child");
      context->AwaitBackgroundWork();
      Require(Says(warm_up->Wait().status(), "fork"), "no clear error");
      warm_up.reset();
      if (!context->device().asynchronous()) context.reset();
    });
  }
}

void ExitWithCompilesPending() {
  static auto* const context = new Context({.compile_in_background = true});
  [[maybe_unused]] static const WarmUp* const warm_up =
      StartBackgroundWork(*context).release();
}

// Made before oneDNN is first used, so destroyed after its statics are.
struct Statics {
  ~Statics() {
    if (context == nullptr) return;
    Require(context->device().asynchronous() ? Says(Rectify(3), "exiting")
                                             : Rectify(3).ok(),
            "a cached op at exit");
    Require(Says(Rectify(4), "exiting"), "a compile at exit");
    Require(Says(Multiply(*context, 3), "exiting"), "packing at exit");
    const absl::Status status = Convolve();
    Require(status.ok() || Says(status, "exiting"), "a GEMM at exit");
    for (const absl::Status& half : RunInHalves())
      Require(half.ok() || Says(half, "exiting"), "a 16-bit op at exit");
  }
  // oneDNN converts these with kernels that it keeps in statics.
  std::vector<absl::Status> RunInHalves() const {
    std::vector<absl::Status> statuses;
    std::vector<uint16_t> in(512);
    std::vector<uint16_t> out(512);
    for (DataType type : {DataType::kBf16, DataType::kF16}) {
      const ConstTensor x(in.data(), 1024, {type, {2, 8, 4, 8}});
      const Tensor y(out.data(), 1024, x.desc());
      statuses.insert(statuses.end(),
                      {BatchNormalization(*context, x, y),
                       GroupNormalization(*context, x, y, {.groups = 2}),
                       Lrn(*context, x, y),
                       Reduction(*context, Algorithm::kReduceSum, x,
                                 {out.data(), 1024, {type, {2, 1, 4, 8}}})});
    }
    return statuses;
  }
  // On plain tensors, which oneDNN gives to its GEMM on most CPUs.
  absl::Status Convolve() const {
    const std::vector<float> ones(1024, 1);
    std::vector<float> dst(288);
    absl::Status status =
        Convolution(*context, {ones, {1, 8, 8, 8}}, {ones, {8, 8, 3, 3}},
                    {dst, {1, 8, 6, 6}});
    Require(!status.ok() || dst.back() == 72, "wrong result");
    return status;
  }
  absl::Status Rectify(int64_t size) const {
    std::vector<float> values(size);
    return Eltwise(*context, {values, {size}}, {values, {size}},
                   Algorithm::kAbs);
  }

  std::unique_ptr<Context> context;
  std::optional<Primitive> handle;
} statics;

void ExitWithAFullCache() {
  for (int rows = 1; rows <= 40; ++rows)
    Require(Multiply(DefaultContext(), rows).ok(), "op");
}

void ExitWhileAThreadCompiles() {
  std::thread([] {
    for (int rows = 1; Multiply(DefaultContext(), rows).ok();) ++rows;
  }).detach();
  while (DefaultContext().GetStats().total.compiles < 5)
    std::this_thread::yield();
}

void ExitWithAHandleInAStatic() {
  statics.context = std::make_unique<Context>(
      Options{.take_over_onednn_cache = true, .shapes = Shapes::kExact});
  Require(Multiply(*statics.context, 3).ok() && statics.Rectify(3).ok() &&
              statics.Convolve().ok(),
          "op");
  statics.RunInHalves();
  statics.handle = *GetPrimitive(
      *statics.context, "relu",
      [](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
        const dnnl::memory::desc desc({1}, dnnl::memory::data_type::f32,
                                      dnnl::memory::format_tag::a);
        return dnnl::eltwise_forward::primitive_desc(
            engine, dnnl::prop_kind::forward_inference,
            dnnl::algorithm::eltwise_relu, desc, desc, 0.F, 0.F, attributes);
      });
}

}  // namespace
}  // namespace primcache

// As a module, for the program that unloads one.
extern "C" [[gnu::visibility("default")]] bool RunInModule() {
  return primcache::Multiply(primcache::DefaultContext(), 64).ok();
}

int main(int argc, char** argv) {
  using namespace primcache;  // NOLINT(google-build-using-namespace)
  const std::map<std::string, void (*)()> ways = {
      {"fork-after-parallel-work", ForkAfterParallelWork},
      {"fork-during-look-ups", ForkDuringLookUps},
      {"fork-during-a-stuck-factory", ForkDuringAStuckFactory},
      {"fork-while-an-owner-waits", ForkWhileAnOwnerWaitsForTheHost},
      {"fork-with-a-loader", ForkWithALoader},
      {"fork-with-compiles-pending", ForkWithCompilesPending},
      {"exit-with-compiles-pending", ExitWithCompilesPending},
      {"exit-with-a-full-cache", ExitWithAFullCache},
      {"exit-while-a-thread-compiles", ExitWhileAThreadCompiles},
      {"exit-with-a-handle-in-a-static", ExitWithAHandleInAStatic}};
  const auto way = ways.find(argc == 2 ? argv[1] : "");
  if (way == ways.end()) return 2;
  way->second();
}
