#include "device/memory_owner.h"

#include <utility>

#ifdef DNNL_WITH_SYCL
#include "oneapi/dnnl/dnnl_sycl.h"
#endif

namespace primcache::device {
namespace {

using Handle = dnnl::handle<dnnl_memory_t>;
using Member = std::shared_ptr<dnnl_memory> Handle::*;

// An explicit instantiation may name a private member. If oneDNN changes the
// member, this stops compiling.
Member OwnerMember();
template <Member member>
struct Reveal {
  friend Member OwnerMember() { return member; }
};
template struct Reveal<&Handle::data_>;

}  // namespace

bool IsOneAddress(const dnnl::memory& memory) {
  const dnnl::memory::format_kind format = memory.get_desc().get_format_kind();
  if (format != dnnl::memory::format_kind::blocked &&
      format != dnnl::memory::format_kind::opaque)
    return false;
#ifdef DNNL_WITH_SYCL
  dnnl_sycl_interop_memory_kind_t kind = dnnl_sycl_interop_usm;
  if (DNNL_CPU_RUNTIME == DNNL_RUNTIME_SYCL ||
      memory.get_engine().get_kind() == dnnl::engine::kind::gpu)
    dnnl_sycl_interop_memory_get_memory_kind(memory.get(), &kind);
  if (kind != dnnl_sycl_interop_usm) return false;
#endif
  return true;
}

std::shared_ptr<void> OwnerOf(const dnnl::memory& memory) {
  return memory.*OwnerMember();
}

dnnl::memory ViewOf(const dnnl::memory& original, void* data) {
  dnnl::memory view(original.get_desc(), original.get_engine(), data);
  const auto both =
      std::make_shared<std::pair<dnnl::memory, dnnl::memory>>(original, view);
  view.*OwnerMember() = {both, view.get()};
  return view;
}

}  // namespace primcache::device
