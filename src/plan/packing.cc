#include "plan/packing.h"

#include <map>

#include "process/fork.h"

namespace primcache::ops {
namespace {

class Catalogue {
 public:
  std::shared_ptr<const Packing> FindOrAdd(Packing wanted) {
    const process::Lock lock(mutex_);
    dnnl::memory::dims dims = wanted.from.get_dims();
    for (auto [next, end] = by_dims_.equal_range(dims); next != end; ++next) {
      std::shared_ptr<const Packing> known = next->second.lock();
      if (known != nullptr && known->engine == wanted.engine &&
          known->from == wanted.from && known->to == wanted.to) {
        return known;
      }
    }
    if (by_dims_.size() >= next_sweep_) {
      std::erase_if(by_dims_,
                    [](const auto& old) { return old.second.expired(); });
      next_sweep_ = 2 * by_dims_.size() + 16;
    }
    wanted.id = ++last_id_;
    auto added = std::make_shared<const Packing>(std::move(wanted));
    by_dims_.emplace(std::move(dims), added);
    return added;
  }

 private:
  process::Mutex mutex_;
  std::multimap<dnnl::memory::dims, std::weak_ptr<const Packing>> by_dims_
      ABSL_GUARDED_BY(mutex_);
  size_t next_sweep_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::shared_ptr<const Packing> Packing::Of(const dnnl::memory::desc& from,
                                           const dnnl::memory::desc& to,
                                           const device::Engine& engine) {
  static auto* const catalogue = new Catalogue();
  return catalogue->FindOrAdd({0, engine.id(), from, to, from != to});
}

}  // namespace primcache::ops
