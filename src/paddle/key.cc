#include "primcache/paddle/key.h"

#include <atomic>

namespace primcache::paddle::internal {

void AppendLayout(std::string& key, const dnnl::memory::desc& desc) {
  AppendKey(&key, desc.get_data_type());
  AppendKey(&key, desc.get_format_kind());
  AppendKey(&key, desc.get_dims());
  AppendKey(&key, desc.get_size());
  if (desc.get_format_kind() != dnnl::memory::format_kind::blocked) return;
  AppendKey(&key, desc.get_submemory_offset());
  AppendKey(&key, desc.get_strides());
  AppendKey(&key, desc.get_inner_blks());
  AppendKey(&key, desc.get_inner_idxs());
}

void AppendThread(std::string& key) {
  static constinit std::atomic<uint64_t> last = 0;
  thread_local const uint64_t number = ++last;
  key += "-t:";
  AppendKey(&key, number);
}

}  // namespace primcache::paddle::internal
