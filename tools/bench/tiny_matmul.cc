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

Side TinyCall(Context& context, SessionId session, int threads, Tiny variant) {
  const auto body = [&context, session, variant](benchmark::State& state) {
    const SessionScope scope(session);
    TinyBuffers& b = TinyBuffers::OfThisThread();
    const Weights registered({b.weights, {b.k, b.n}});
    const auto call = [&] {
      b.Next();
      const int64_t m = variant == Tiny::kRandomRows ? b.RandomRows() : b.m;
      Must(variant == Tiny::kRegistered
               ? Matmul(context, {b.src(), {m, b.k}}, registered,
                        {b.dst(), {m, b.n}})
               : Matmul(context, {b.src(), {m, b.k}}, {b.weights, {b.k, b.n}},
                        {b.dst(), {m, b.n}}));
    };
    AddOtherEntries(context, 256);
    for (int i = 0; i < 64; ++i) call();
    for (auto _ : state) call();
  };
  return {body, kTinyCalls, threads};
}

Side TinyHeld(int threads, Tiny variant) {
  const auto body = [variant](benchmark::State& state) {
    TinyBuffers& b = TinyBuffers::OfThisThread();
    dnnl::stream stream(CpuEngine());
    dnnl_stream_t handle = stream.get();
    std::vector<HeldPrimitive> held;
    dnnl::memory weights(Plain({b.k, b.n}), CpuEngine(), b.weights.data());
    for (size_t rows = 1;
         rows <= (variant == Tiny::kRandomRows ? kTinyRows : 1); ++rows) {
      const auto descriptor = DescribeMatmul(static_cast<int64_t>(rows), b.k,
                                             b.n, variant == Tiny::kRegistered);
      held.push_back(
          {descriptor, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}});
      if (descriptor.weights_desc() == weights.get_desc()) continue;
      dnnl::memory packed(descriptor.weights_desc(), CpuEngine());
      dnnl::reorder(weights, packed).execute(stream, weights, packed);
      weights = packed;
    }
    const void* const values = weights.get_data_handle();
    const auto call = [&] {
      b.Next();
      const int64_t m = variant == Tiny::kRandomRows ? b.RandomRows() : b.m;
      held[m - 1].Run(handle, {b.src().data(), values, b.dst().data()});
    };
    for (int i = 0; i < 64; ++i) call();
    for (auto _ : state) call();
  };
  return {body, kTinyCalls, threads};
}

}  // namespace primcache::bench
