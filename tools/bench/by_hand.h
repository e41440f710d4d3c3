// oneDNN as an expert would call it without a cache: the yardstick. It shares
// no code with primcache.

#ifndef PRIMCACHE_BENCH_BY_HAND_H_
#define PRIMCACHE_BENCH_BY_HAND_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "bench/harness.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::bench {

const dnnl::engine& CpuEngine();
dnnl::primitive_attr UserScratchpad();
dnnl::memory::desc Plain(const dnnl::memory::dims& dims);

// An f32 matmul of [m, k] by [k, n], with plain weights or oneDNN's choice.
dnnl::matmul::primitive_desc DescribeMatmul(int64_t m, int64_t k, int64_t n,
                                            bool packed = false);

// A primitive with its memory objects, run through oneDNN's C call.
class HeldPrimitive {
 public:
  HeldPrimitive(const dnnl::primitive_desc_base& descriptor,
                std::initializer_list<int> argument_ids);

  // Takes a buffer for each of the argument IDs.
  void Run(dnnl_stream_t stream, std::initializer_list<const void*> buffers) {
    const dnnl_exec_arg_t* argument = arguments_.data();
    for (const void* buffer : buffers) {
      dnnl_memory_set_data_handle(argument++->memory,
                                  const_cast<void*>(buffer));
    }
    if (dnnl_primitive_execute(handle_, stream,
                               static_cast<int>(arguments_.size()),
                               arguments_.data()) != dnnl_success) {
      Fail(absl::InternalError("the held primitive failed"));
    }
  }

 private:
  dnnl::primitive primitive_;
  dnnl_primitive_t handle_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

// Sets the capacity of oneDNN's own cache until the scope ends.
class OneDnnCapacity {
 public:
  explicit OneDnnCapacity(int capacity)
      : outer_(dnnl::get_primitive_cache_capacity()) {
    dnnl::set_primitive_cache_capacity(capacity);
  }
  ~OneDnnCapacity() { dnnl_set_primitive_cache_capacity(outer_); }
  OneDnnCapacity(const OneDnnCapacity&) = delete;
  OneDnnCapacity& operator=(const OneDnnCapacity&) = delete;

 private:
  int outer_;
};

}  // namespace primcache::bench

#endif  // PRIMCACHE_BENCH_BY_HAND_H_
