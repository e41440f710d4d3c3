// The packed copies that have replaced handed-over values, and that one context
// has used. They outlive their entries in its store. Thread-safe.

#ifndef PRIMCACHE_WEIGHTS_KEPT_COPIES_H_
#define PRIMCACHE_WEIGHTS_KEPT_COPIES_H_

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "process/fork.h"

namespace primcache::weights {

class KeptCopies {
 public:
  struct Copy {
    std::weak_ptr<const void> bytes;
    size_t size = 0;
    // In the packed file. Empty if there is none, or the copy cannot go in it.
    std::string name;
    bool mapped = false;
  };

  // The copy is listed for as long as `keeper` lives.
  void Add(std::weak_ptr<const void> keeper, const Copy& copy) {
    const process::Lock lock(mutex_);
    std::erase_if(copies_, [](const auto& old) { return old.first.expired(); });
    copies_.try_emplace(std::move(keeper), copy);
  }
  std::vector<Copy> List() const {
    std::vector<Copy> list;
    const process::Lock lock(mutex_);
    for (const auto& [keeper, copy] : copies_) {
      if (!keeper.expired()) list.push_back(copy);
    }
    return list;
  }

 private:
  mutable process::Mutex mutex_;
  std::map<std::weak_ptr<const void>, Copy, std::owner_less<>> copies_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::weights

#endif  // PRIMCACHE_WEIGHTS_KEPT_COPIES_H_
