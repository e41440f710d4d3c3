#include "bench/tiny_matmul.h"

#include <vector>

#include "bench/by_hand.h"

namespace primcache::bench {

TinyBuffers& TinyBuffers::OfThisThread() {
  thread_local const auto buffers = [] {
    auto made = std::make_unique<TinyBuffers>();
    made->weights.fill(0.5F);
    for (auto& src : made->srcs) src.fill(0.25F);
    return made;
  }();
  return *buffers;
}

void AddOtherEntries(Context& context, int count) {
  std::vector<float> values(count);
  for (int size = 1; size <= count; ++size) {
    const Tensor tensor(values, {size});
    Must(Eltwise(context, tensor, tensor, Algorithm::kRelu));
  }
}

Side TinyCall(Context& context, SessionId session, int threads) {
  const auto body = [&context, session](benchmark::State& state) {
    const SessionScope scope(session);
    TinyBuffers& b = TinyBuffers::OfThisThread();
    const auto call = [&] {
      b.Next();
      Must(Matmul(context, {b.src(), {b.m, b.k}}, {b.weights, {b.k, b.n}},
                  {b.dst(), {b.m, b.n}}));
    };
    AddOtherEntries(context, 256);
    call();
    for (auto _ : state) call();
  };
  return {body, kTinyCalls, threads};
}

Side TinyHeld(int threads) {
  const auto body = [](benchmark::State& state) {
    TinyBuffers& b = TinyBuffers::OfThisThread();
    HeldPrimitive held(DescribeMatmul(b.m, b.k, b.n),
                       {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    const dnnl::stream stream(CpuEngine());
    dnnl_stream_t handle = stream.get();
    const auto call = [&] {
      b.Next();
      held.Run(handle, {b.src().data(), b.weights.data(), b.dst().data()});
    };
    call();
    for (auto _ : state) call();
  };
  return {body, kTinyCalls, threads};
}

}  // namespace primcache::bench
