#include "support/sabotage.h"

#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <span>
#include <utility>

#include "oneapi/dnnl/dnnl.hpp"

namespace primcache::test {
namespace {

std::atomic<const std::string*> victim{nullptr};
std::atomic<size_t> victim_bytes{0};

}  // namespace

Sabotage::Sabotage(std::string implementation, size_t dst_bytes)
    : implementation_(std::move(implementation)) {
  victim_bytes = dst_bytes;
  victim = &implementation_;
}
Sabotage::~Sabotage() { victim = nullptr; }

}  // namespace primcache::test

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive,
                                     dnnl_stream_t stream, int nargs,
                                     const dnnl_exec_arg_t* args) {
  static const auto real = reinterpret_cast<decltype(&dnnl_primitive_execute)>(
      dlsym(RTLD_NEXT, "dnnl_primitive_execute"));
  const dnnl_status_t status = real(primitive, stream, nargs, args);
  const std::string* const victim = primcache::test::victim;
  if (victim == nullptr) return status;
  const_dnnl_primitive_desc_t descriptor = nullptr;
  const char* name = nullptr;
  dnnl_primitive_get_primitive_desc(primitive, &descriptor);
  dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0,
                            static_cast<void*>(&name));
  for (const auto& [id, handle] : std::span(args, nargs)) {
    if (id != DNNL_ARG_DST || !std::string_view(name).starts_with(*victim))
      continue;
    dnnl_stream_wait(stream);
    const dnnl::memory dst(handle, /*weak=*/true);
    const size_t only = primcache::test::victim_bytes;
    if (only != 0 && only != dst.get_desc().get_size()) continue;
    char* const bytes = dst.map_data<char>();
    std::memset(bytes + dst.get_desc().get_size() - 4, 0x55, 4);
    dst.unmap_data(bytes);
  }
  return status;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
dnnl_status_t dnnl_sgemm(char transa, char transb, dnnl_dim_t m, dnnl_dim_t n,
                         dnnl_dim_t k, float alpha, const float* a,
                         dnnl_dim_t lda, const float* b, dnnl_dim_t ldb,
                         float beta, float* c, dnnl_dim_t ldc) {
  static const auto real =
      reinterpret_cast<decltype(&dnnl_sgemm)>(dlsym(RTLD_NEXT, "dnnl_sgemm"));
  const dnnl_status_t status =
      real(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  const std::string* const victim = primcache::test::victim;
  if (victim != nullptr && std::string_view("gemm").starts_with(*victim))
    std::memset(c + (m - 1) * ldc + n - 1, 0x55, 4);
  return status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
