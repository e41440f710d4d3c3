// Counts the allocations of a cached call beside those of the same primitive
// held by hand, which are oneDNN's own. It replaces operator new, so it is a
// program of its own.

#include <cstdlib>
#include <iostream>
#include <new>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"
#include "primcache/primcache.h"

namespace {

thread_local int allocations = 0;

// Of the second call, when all is warm.
template <typename Call>
int AllocationsOf(Call call) {
  call();
  const int before = allocations;
  call();
  return allocations - before;
}

}  // namespace

void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

int main() {
  using primcache::Algorithm;
  std::vector<float> src(64);
  std::vector<float> weights(size_t{64} * 64);
  std::vector<float> dst(64);

  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::stream stream(engine);
  const auto plain = [](int rows) {
    return dnnl::memory::desc({rows, 64}, dnnl::memory::data_type::f32,
                              dnnl::memory::format_tag::ab);
  };
  dnnl::post_ops relu;
  relu.append_eltwise(dnnl::algorithm::eltwise_relu, 0.5F, 0);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(relu);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const dnnl::matmul::primitive_desc desc(engine, plain(1), plain(64), plain(1),
                                          attributes);
  const dnnl::matmul held(desc);
  const dnnl::memory memories[] = {{plain(1), engine, src.data()},
                                   {plain(64), engine, weights.data()},
                                   {plain(1), engine, dst.data()},
                                   {desc.scratchpad_desc(), engine}};
  const dnnl_exec_arg_t arguments[] = {
      {DNNL_ARG_SRC, memories[0].get()},
      {DNNL_ARG_WEIGHTS, memories[1].get()},
      {DNNL_ARG_DST, memories[2].get()},
      {DNNL_ARG_SCRATCHPAD, memories[3].get()}};
  bool ok = true;
  const int count = desc.scratchpad_desc().get_size() > 0 ? 4 : 3;
  const int by_hand = AllocationsOf([&] {
    ok &= dnnl_primitive_execute(held.get(), stream.get(), count, arguments) ==
          dnnl_success;
  });

  primcache::Context exact({.shapes = primcache::Shapes::kExact});
  primcache::Context shared({.shapes = primcache::Shapes::kShared});
  for (primcache::SessionId id : {0, 7, -1, 8}) {
    primcache::Context& context = id == 8 ? shared : exact;
    const primcache::SessionScope scope(id);
    primcache::set_cur_input_shape("a shape too long for a short string");
    const int ours = AllocationsOf([&] {
      ok &= primcache::Matmul(context, {src, {1, 64}}, {weights, {64, 64}},
                              {dst, {1, 64}},
                              {.post_ops = {{Algorithm::kRelu, 0.5F}}})
                .ok();
    });
    std::cout << "session " << id << ": " << ours
              << " allocations; by hand: " << by_hand << '\n';
    ok &= ours == (id == 8 ? 0 : by_hand);
  }
  return ok && by_hand > 0 ? 0 : 1;
}
