#include "bench/by_hand.h"

namespace primcache::bench {

const dnnl::engine& CpuEngine() {
  static const auto* const engine =
      new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive_attr UserScratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::memory::desc Plain(const dnnl::memory::dims& dims) {
  return {dims, dnnl::memory::data_type::f32, dnnl::memory::dims{}};
}

dnnl::matmul::primitive_desc DescribeMatmul(int64_t m, int64_t k, int64_t n,
                                            bool packed) {
  using Tag = dnnl::memory::format_tag;
  return {CpuEngine(),
          Plain({m, k}),
          {{k, n}, dnnl::memory::data_type::f32, packed ? Tag::any : Tag::ab},
          Plain({m, n}),
          UserScratchpad()};
}

HeldPrimitive::HeldPrimitive(const dnnl::primitive_desc_base& descriptor,
                             std::initializer_list<int> argument_ids)
    : primitive_(descriptor.get()), handle_(primitive_.get()) {
  for (int id : argument_ids) {
    memories_.emplace_back(descriptor.query_md(dnnl::query::exec_arg_md, id),
                           CpuEngine(), nullptr);
    arguments_.push_back({id, memories_.back().get()});
  }
  if (descriptor.scratchpad_desc().get_size() > 0) {
    memories_.emplace_back(descriptor.scratchpad_desc(), CpuEngine());
    arguments_.push_back({DNNL_ARG_SCRATCHPAD, memories_.back().get()});
  }
}

}  // namespace primcache::bench
