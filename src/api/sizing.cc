#include <unordered_map>

#include "primcache/sizing.h"

#include "store/policy.h"

namespace primcache {

struct CacheModel::State {
  size_t capacity = 0;
  size_t bytes = 0;
  store::Policy policy;
  std::unordered_map<uint64_t, size_t> cached;
};

CacheModel::CacheModel(size_t capacity) : state_(std::make_unique<State>()) {
  state_->capacity = capacity;
  state_->policy.SetRoom({.items = capacity});
}

CacheModel::~CacheModel() = default;

bool CacheModel::Use(uint64_t id, size_t bytes) {
  auto& [capacity, total, policy, cached] = *state_;
  if (capacity == 0) return false;
  const auto [item, added] = cached.try_emplace(id, bytes);
  if (!added) {
    policy.Touch(id);
    return true;
  }
  policy.Insert(id, bytes, 1, &*item);
  total += bytes;
  if (cached.size() > capacity)
    total -=
        cached.extract(static_cast<decltype(&*item)>(policy.Evict())->first)
            .mapped();
  return false;
}

size_t CacheModel::bytes() const { return state_->bytes; }

}  // namespace primcache
