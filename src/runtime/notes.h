// What a context counts about how its ops run, beside the store's counters, and
// its list of the shared plans made lately. Thread-safe.

#ifndef PRIMCACHE_RUNTIME_NOTES_H_
#define PRIMCACHE_RUNTIME_NOTES_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "primcache/stats.h"
#include "process/fork.h"
#include "store/records.h"

namespace primcache::runtime {

class Notes {
 public:
  // The count of calls on this kernel, which lasts as long as the notes do.
  // Null unless it is a reference kernel.
  std::atomic<uint64_t>* ReferenceCalls(const std::string& implementation);
  void CountUnshared(OpKind kind, std::string_view why);
  // A shared plan takes microseconds to make and kilobytes to keep, so only the
  // latest are kept. This returns the one that should now go, if any.
  std::shared_ptr<const store::Node> AddSharedPlan(
      const std::shared_ptr<const store::Node>& node);
  // A layer that int8 would harm. It is listed for as long as `version` lives.
  void AddFloatLayer(std::weak_ptr<const void> version,
                     const TensorDesc& weights, double error);

  void AddTo(Stats& stats) const;

  // Shapes that have gone from a shared plan to their own.
  std::atomic<uint64_t> promotions{0};
  std::atomic<uint64_t> stand_in_calls{0};

 private:
  mutable process::Mutex mutex_;
  std::map<std::string, std::atomic<uint64_t>> reference_calls_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, uint64_t> unshared_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::weak_ptr<const store::Node>> shared_plans_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::weak_ptr<const void>, FloatLayer, std::owner_less<>>
      float_layers_ ABSL_GUARDED_BY(mutex_);
  uint64_t shared_plans_made_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_NOTES_H_
