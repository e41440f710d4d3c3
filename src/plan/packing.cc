#include "plan/packing.h"

#include <map>

#include "process/fork.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace primcache::plan {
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

std::shared_ptr<const Preparation> Preparation::Of(Preparation preparation) {
  const XXH128_hash_t hash =
      XXH3_128bits(preparation.name.data(), preparation.name.size());
  preparation.hash = {hash.low64, hash.high64};
  return std::make_shared<const Preparation>(std::move(preparation));
}

std::shared_ptr<const Packing> Packing::Of(const dnnl::memory::desc& from,
                                           const dnnl::memory::desc& to,
                                           const device::Engine& engine) {
  static auto* const catalogue = new Catalogue();
  return catalogue->FindOrAdd(Packing(from, to, engine.id()));
}

}  // namespace primcache::plan
