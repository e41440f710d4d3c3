// What registered weights cost beside weights packed by hand.

#include <sys/mman.h>

#include <memory>
#include <vector>

#include "bench/by_hand.h"
#include "primcache/primcache.h"

namespace primcache::bench {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr int64_t kM = 16;
constexpr int64_t kK = 768;
constexpr int64_t kN = 3072;

Figures MeasureRegistered() {
  Context context({.shapes = Shapes::kExact});
  const std::vector<float> src(kM * kK, 0.25F);
  std::vector<float> plain(kK * kN, 0.5F);
  std::vector<float> dst(kM * kN);
  dnnl::stream stream(CpuEngine());
  // Ours may be a matmul or a convolution of width 1, so both are held by hand.
  using Tag = dnnl::memory::format_tag;
  constexpr auto kF32 = dnnl::memory::data_type::f32;
  const dnnl::convolution_forward::primitive_desc convolution(
      CpuEngine(), dnnl::prop_kind::forward_inference,
      dnnl::algorithm::convolution_direct, {{1, kK, kM}, kF32, Tag::acb},
      {{kN, kK, 1}, kF32, Tag::any}, {{1, kN, kM}, kF32, Tag::acb}, {1}, {0},
      {0}, UserScratchpad());
  const dnnl::matmul::primitive_desc matmul =
      DescribeMatmul(kM, kK, kN, /*packed=*/true);

  // Both sides pack afresh in each round: where 9 MiB happen to lie in physical
  // memory changes the time by more than the cache does.
  const auto through_cache = [&](bool registered) {
    return [&, registered](benchmark::State& state) {
      const ConstTensor given(plain, {kK, kN});
      const Weights weights(given);
      const auto call = [&] {
        Must(Matmul(context, {src, {kM, kK}}, registered ? weights : given,
                    {dst, {kM, kN}}));
      };
      call();
      for (auto _ : state) call();
    };
  };
  const auto by_hand = [&](const auto& descriptor, benchmark::State& state) {
    HeldPrimitive held(descriptor,
                       {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    dnnl::memory from(Plain(descriptor.weights_desc().get_dims()), CpuEngine(),
                      plain.data());
    // In huge pages, as ours are.
    const size_t bytes = descriptor.weights_desc().get_size();
    void* const mapping =
        mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void* start = mapping;
    size_t room = bytes + kHugePage;
    std::align(kHugePage, bytes, start, room);
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    dnnl::memory packed(descriptor.weights_desc(), CpuEngine(), start);
    dnnl::reorder(from, packed).execute(stream, from, packed);
    const void* const weights = packed.get_data_handle();
    const auto call = [&] {
      held.Run(stream.get(), {src.data(), weights, dst.data()});
    };
    call();
    for (auto _ : state) call();
    munmap(mapping, bytes + kHugePage);
  };
  const std::vector<Timings> times = Interleave(
      {{through_cache(true), 8},
       {[&](benchmark::State& state) { by_hand(matmul, state); }, 8},
       {[&](benchmark::State& state) { by_hand(convolution, state); }, 8},
       {through_cache(false), 4}},
      101);
  const Timings& faster = times[Median(times[1]) < Median(times[2]) ? 1 : 2];
  return {{"registered_over_prepacked", Ratio(times[0], faster)},
          {"unregistered_over_prepacked", Ratio(times[3], faster)}};
}

const Registration kRegistered({{"registered_over_prepacked"},
                                MeasureRegistered});

}  // namespace
}  // namespace primcache::bench
