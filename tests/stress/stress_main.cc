// Many threads do everything at once, and check every output.
//
//   stress SECONDS [SEED]
//
// All values are small whole numbers, so every result is exact. The seed fixes
// each thread's choices, but not how the threads interleave.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cli/resident.h"
#include "primcache/paddle.h"
#include "primcache/primcache.h"
#include "primcache/profiler.h"
#include "primcache/warm_up.h"
#include "support/delaying.h"

namespace primcache::test {
namespace {

using Floats = std::vector<float>;

constexpr int kThreads = 6;
constexpr int64_t kWidth = 32;

void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "wrong: " << what << '\n';
  std::_Exit(1);
}
void Must(const absl::Status& status) {
  Require(status.ok(), status.message());
}

// Every weight has the same value, which each update raises by one.
class ChangingWeights {
 public:
  ChangingWeights() { Update(); }

  void Update() {
    const std::lock_guard lock(mutex_);
    const auto values = std::make_shared<Floats>(
        kWidth * kWidth, static_cast<float>(++begun % kVersions));
    const ConstTensor tensor(*values, {kWidth, kWidth}, Layout::Transposed());
    if (!weights.present()) weights = Weights(tensor, values);
    Must(weights.Update(tensor, values));
    ++done;
  }

  // Whether `value` was theirs at some time since `done` was `first`.
  bool Had(float value, int first) const {
    return (static_cast<int>(value) - first % kVersions + kVersions) %
               kVersions <=
           begun - first;
  }

  Weights weights;
  std::atomic<int> begun{0};
  std::atomic<int> done{0};

 private:
  static constexpr int kVersions = 4096;
  std::mutex mutex_;
};

struct Shared {
  // PRIMCACHE_SHAPES chooses the mode.
  Context context{{.budget_bytes = 16 << 20,
                   .take_over_onednn_cache = true,
                   .compile_in_background = true}};
  std::array<ChangingWeights, 2> weights;
  std::atomic<uint64_t> ops{0};
  std::atomic<uint64_t> disturbances{0};
};

// One thread's life.
class Actor {
 public:
  Actor(Shared& shared, uint64_t seed)
      : shared_(shared), context_(shared.context), random_(seed) {}

  void Live() {
    for (int64_t steps = Between(1, 600); steps > 0; --steps) {
      if (Between(0, 39) == 0) {
        Disturb();
        ++shared_.disturbances;
      }
      std::optional<StreamScope> scope;
      if (Between(0, 9) == 0) scope.emplace(stream_);
      constexpr void (Actor::* kOps[])() = {
          &Actor::Multiply, &Actor::Convolve,        &Actor::Scale,
          &Actor::Add,      &Actor::RunOwnPrimitive, &Actor::KeepBlob};
      (this->*kOps[Between(0, std::size(kOps) - 1)])();
      ++shared_.ops;
    }
  }

 private:
  int64_t Between(int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }
  // Mostly a few sizes, so that threads meet and hit.
  int64_t Size() { return Between(1, Between(0, 15) == 0 ? 48 : 3); }
  Floats Values(int64_t count) {
    Floats values(count);
    for (float& value : values) value = static_cast<float>(Between(1, 9));
    return values;
  }
  void Finish(const absl::Status& status) {
    Must(status);
    if (StreamScope::Current() == nullptr) return;
    if (Between(0, 7) == 0) context_.DropSession(get_cur_session_id());
    Must(stream_.Wait());
  }

  void Multiply() {
    const ChangingWeights& changing = shared_.weights[Between(0, 1)];
    const int64_t rows = Size();
    const Floats src = Values(rows * kWidth);
    Floats dst(src.size(), -1);
    const int first = changing.done;
    Finish(Matmul(context_, {src, {rows, kWidth}}, changing.weights,
                  {dst, {rows, kWidth}}));
    const auto sum = [&](int64_t row) {
      return std::reduce(&src[row * kWidth], &src[row * kWidth] + kWidth);
    };
    const float weight = dst[0] / sum(0);
    Require(changing.Had(weight, first), "a matmul used stale weights");
    for (int64_t i = 0; i < std::ssize(dst); ++i)
      Require(dst[i] == weight * sum(i / kWidth), "matmul");
  }

  void Convolve() {
    const int64_t width = Size();
    const Floats src = Values(2 * (width + 1));
    const Floats filter = Values(4);
    Floats dst(width, -1);
    const ConstTensor plain(filter, {1, 2, 2});
    const Weights registered(plain);
    Finish(Convolution(context_, {src, {1, 2, width + 1}},
                       Between(0, 1) == 0 ? plain : registered,
                       {dst, {1, 1, width}}));
    for (int64_t x = 0; x < width; ++x)
      Require(dst[x] == src[x] * filter[0] + src[x + 1] * filter[1] +
                            src[width + 1 + x] * filter[2] +
                            src[width + 2 + x] * filter[3],
              "convolution");
  }

  void Scale() {
    const Floats src = Values(Size());
    const auto factor = static_cast<float>(Between(1, 3));
    Floats dst = src;
    const Tensor tensor(dst, {std::ssize(dst)});
    Finish(Eltwise(context_, tensor, tensor, {Algorithm::kLinear, factor, 1}));
    for (size_t i = 0; i < src.size(); ++i)
      Require(dst[i] == factor * src[i] + 1, "eltwise");
  }

  void Add() {
    const int64_t rows = Size();
    const Floats first = Values(2 * rows);
    const Floats second = Values(2);
    Floats dst(first.size(), -1);
    Finish(Binary(context_, Algorithm::kAdd, {first, {rows, 2}}, {second, {2}},
                  {dst, {rows, 2}, Layout::Transposed()}));
    for (int64_t i = 0; i < 2 * rows; ++i)
      Require(dst[i % 2 * rows + i / 2] == first[i] + second[i % 2], "binary");
  }

  // One factory in eight fails.
  void RunOwnPrimitive() {
    const Floats src = Values(Size());
    const bool fails = Between(0, 7) == 0;
    const auto square = GetPrimitive(
        context_, std::to_string(src.size()),
        [&](const dnnl::engine& engine, dnnl::primitive_attr& attributes) {
          if (fails) throw std::runtime_error("planted");
          const dnnl::memory::desc desc({std::ssize(src)},
                                        dnnl::memory::data_type::f32,
                                        dnnl::memory::format_tag::a);
          return dnnl::eltwise_forward::primitive_desc(
              engine, dnnl::prop_kind::forward_inference,
              dnnl::algorithm::eltwise_square, desc, desc, attributes);
        });
    if (square.status().message().ends_with("planted")) return;
    Must(square.status());
    Floats dst(src.size(), -1);
    Finish(square->Execute(context_,
                           {{DNNL_ARG_SRC, src.data(), 4 * src.size()},
                            {DNNL_ARG_DST, dst.data(), 4 * dst.size()}}));
    for (size_t i = 0; i < src.size(); ++i)
      Require(dst[i] == src[i] * src[i], "a caller-made primitive");
  }

  void KeepBlob() {
    const paddle::OneDNNContext dev_ctx(context_);
    const std::string name = std::to_string(Size());
    const std::string value =
        name + " in " + std::to_string(get_cur_session_id());
    const auto found = dev_ctx.GetBlob<std::string>(name);
    Require(found == nullptr || *found == value,
            "a blob came from another session");
    if (found == nullptr)
      dev_ctx.SetBlob(name, std::make_shared<std::string>(value));
  }

  void Disturb() {
    Profiler& profiler = Profiler::Instance();
    switch (Between(0, 23)) {
      case 0:
        return context_.DropSession(Between(-1, 3));
      case 1:
        return Between(0, 1) == 0 ? context_.Clear()
                                  : context_.Trim(Between(0, 4) << 20);
      case 2:
        return context_.SetBudget(Between(0, 24) << 20);
      case 3:
        return context_.SetCapacity(Between(0, 3) == 0 ? Between(0, 8) : 4096);
      case 4:
        return context_.SetSessionBudget(Between(-1, 3), Between(0, 4) << 20);
      case 5:
        return context_.SetWeightBudget(Between(0, 8) << 12);
      case 6:
      case 7:
        return shared_.weights[Between(0, 1)].Update();
      // Another thread may have started or stopped it.
      case 8:
        return profiler.Start({.events_in_all = 1 << 12}).IgnoreError();
      case 9:
        return profiler.toggleCollectionDynamic(Between(0, 1) == 0)
            .IgnoreError();
      case 10:
        return profiler.Stop().IgnoreError();
      case 11:
        return Require(!context_.Snapshot().empty(), "snapshot");
      case 12:
        // It runs beside this thread's next ops, until it is replaced.
        warm_up_.emplace(context_, manifest_,
                         WarmOptions{.compilers = 1,
                                     .weights = {shared_.weights[0].weights}});
        manifest_ = Manifest::Of(context_);
        return;
      default:
        set_cur_session_id(Between(-1, 3));
        set_cur_input_shape(std::to_string(Between(0, 3)));
        return set_cur_shape_capacity(Between(1, 3));
    }
  }

  Shared& shared_;
  Context& context_;
  std::mt19937_64 random_;
  const DeviceStream stream_ = DelayingStream();
  Manifest manifest_;
  std::optional<WarmUp> warm_up_;
};

void Stress(int seconds, uint64_t seed) {
  Shared shared;
  std::atomic<uint64_t> lives{0};
  std::vector<double> resident;
  {
    std::vector<std::jthread> lanes;
    lanes.reserve(kThreads);
    for (uint64_t lane = 0; lane < kThreads; ++lane) {
      lanes.emplace_back([&, lane](const std::stop_token& stop) {
        for (uint64_t life = 0; !stop.stop_requested(); ++life, ++lives) {
          std::thread([&] {
            Actor(shared, seed << 40 | lane << 32 | life).Live();
          }).join();
        }
      });
    }
    // A thread that hangs is never joined.
    alarm(seconds + 120);
    for (int tenth = 0; tenth < 10 * seconds; ++tenth) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      resident.push_back(cli::ResidentBytes() / (1 << 20));
    }
  }
  const Stats stats = shared.context.GetStats();
  std::cout << shared.ops << " ops, " << shared.disturbances
            << " disturbances, " << lives << " threads; " << stats.total.hits
            << " hits, " << stats.total.compiles + stats.ahead.compiles
            << " compiles\n";
  shared.context.Clear();
  const Stats cleared = shared.context.GetStats();
  Require(cleared.entries + cleared.bytes.primitives + cleared.bytes.pinned +
                  cleared.bytes.scratchpads + cleared.weights.bytes +
                  cleared.weights.pinned_bytes ==
              0,
          "something outlived a clear");
  std::array<double, 4> peaks = {};
  for (size_t i = 0; i < resident.size(); ++i)
    peaks[i * 4 / resident.size()] =
        std::max(peaks[i * 4 / resident.size()], resident[i]);
  std::cout << "peak resident MiB by quarter: " << peaks[0] << " " << peaks[1]
            << " " << peaks[2] << " " << peaks[3] << '\n';
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  std::cout << "growth is NOT checked: a sanitizer keeps freed memory\n";
#else
  // In a short run, the first quarters may not have met the largest budget.
  const double allowed = seconds < 60 ? peaks[1] + 24 : 1.15 * peaks[1];
  std::cout << "the last may be up to " << allowed << '\n';
  Require(peaks[3] <= allowed, "memory grows");
#endif
}

}  // namespace
}  // namespace primcache::test

int main(int argc, char** argv) {
  const auto number = [&](int index) {
    return index < argc ? std::strtol(argv[index], nullptr, 10) : 0;
  };
  if (number(1) <= 0) {
    std::cerr << "usage: stress SECONDS [SEED]\n";
    return 2;
  }
  primcache::test::Stress(static_cast<int>(number(1)), number(2));
}
