// What a Paddle-style kernel costs on our handler, and on the usual blob map.

#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>

#include "bench/by_hand.h"
#include "bench/tiny_matmul.h"
#include "examples/paddle_style/kernels.h"

namespace primcache::bench {
namespace {

// Blobs by session, input shape and name, behind one mutex.
class BlobMap {
 public:
  template <typename T, typename Make>
  std::shared_ptr<T> Acquire(const std::string& name, Make make) {
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<void> found = Place(name))
      return std::static_pointer_cast<T>(found);
    lock.unlock();
    auto made = std::make_shared<T>(make());
    lock.lock();
    Place(name) = made;
    return made;
  }

 private:
  std::shared_ptr<void>& Place(const std::string& name) {
    thread_local const std::string shape;
    return blobs_[0][shape][name];
  }

  template <typename Key, typename Value>
  using Map = std::unordered_map<Key, Value>;
  std::mutex mutex_;
  Map<int, Map<std::string, Map<std::string, std::shared_ptr<void>>>> blobs_;
};

// The same steps as examples::MatmulKernel: five blobs, with the thread in the
// key.
void BlobMapKernel(BlobMap& blobs, const paddle::OneDNNContext& dev_ctx,
                   TinyBuffers& b) {
  thread_local dnnl::stream stream(CpuEngine());
  const std::string key =
      CreateKey(dev_ctx, "matmul", b.m, b.k, b.n) + "-t:" +
      std::to_string(std::hash<std::thread::id>()(std::this_thread::get_id()));
  const auto descriptor =
      blobs.Acquire<dnnl::matmul::primitive_desc>(key + "@fwd_pd", [&] {
        return dnnl::matmul::primitive_desc(CpuEngine(), Plain({b.m, b.k}),
                                            Plain({b.k, b.n}),
                                            Plain({b.m, b.n}));
      });
  const auto memory = [&](const char* suffix, int id, const float* data) {
    auto found = blobs.Acquire<dnnl::memory>(key + suffix, [&] {
      return dnnl::memory(descriptor->query_md(dnnl::query::exec_arg_md, id),
                          CpuEngine(), nullptr);
    });
    found->set_data_handle(const_cast<float*>(data));
    return found;
  };
  const auto src = memory("@src_mem_p", DNNL_ARG_SRC, b.src().data());
  const auto weights =
      memory("@weights_mem_p", DNNL_ARG_WEIGHTS, b.weights.data());
  const auto dst = memory("@dst_mem_p", DNNL_ARG_DST, b.dst().data());
  blobs
      .Acquire<dnnl::matmul>(key + "@fwd_p",
                             [&] { return dnnl::matmul(*descriptor); })
      ->execute(stream, {{DNNL_ARG_SRC, *src},
                         {DNNL_ARG_WEIGHTS, *weights},
                         {DNNL_ARG_DST, *dst}});
}

template <typename Kernel>
Side OnTwoThreads(Kernel kernel) {
  const auto body = [kernel](benchmark::State& state) {
    TinyBuffers& b = TinyBuffers::OfThisThread();
    kernel(b);
    for (auto _ : state) {
      b.Next();
      kernel(b);
    }
  };
  return {body, kTinyCalls, 2};
}

Figures MeasureHandler() {
  Context context;
  const paddle::OneDNNContext dev_ctx(context);
  BlobMap blobs;
  std::vector<Timings> times = Interleave(
      {OnTwoThreads([&](TinyBuffers& b) { BlobMapKernel(blobs, dev_ctx, b); }),
       OnTwoThreads([&](TinyBuffers& b) {
         examples::MatmulKernel(dev_ctx, b.src(), b.weights, b.m, b.k, b.n,
                                b.dst());
       }),
       TinyHeld(2)},
      kTinyRounds);
  for (int round = 0; round < kTinyRounds; ++round) {
    times[0][round] -= times[2][round];
    times[1][round] -= times[2][round];
  }
  return {{"blobmap_over_handler", Median(times[0]) / Median(times[1])},
          {"blobmap_above_held_ns", 1e9 * Median(times[0])},
          {"handler_above_held_ns", 1e9 * Median(times[1])}};
}

const Registration kHandler({{"blobmap_over_handler"}, MeasureHandler});

}  // namespace
}  // namespace primcache::bench
