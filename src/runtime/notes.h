// What a context counts about how its ops run, beside the store's counters.
// Thread-safe.

#ifndef PRIMCACHE_RUNTIME_NOTES_H_
#define PRIMCACHE_RUNTIME_NOTES_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "primcache/stats.h"
#include "process/fork.h"

namespace primcache::runtime {

class Notes {
 public:
  // The count of calls on this kernel, which lasts as long as the notes do.
  // Null unless it is a reference kernel.
  std::atomic<uint64_t>* ReferenceCalls(const std::string& implementation);
  void CountUnshared(OpKind kind, std::string_view why);
  // A layer that int8 would harm. It is listed for as long as `version` lives.
  void AddFloatLayer(std::weak_ptr<const void> version,
                     const TensorDesc& weights, double error);

  void AddTo(Stats& stats) const;

  std::atomic<uint64_t> shared_plans{0};
  // Shapes that have gone from a shared plan to their own.
  std::atomic<uint64_t> promotions{0};
  std::atomic<uint64_t> stand_in_calls{0};

 private:
  mutable process::Mutex mutex_;
  std::map<std::string, std::atomic<uint64_t>> reference_calls_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, uint64_t> unshared_ ABSL_GUARDED_BY(mutex_);
  std::map<std::weak_ptr<const void>, FloatLayer, std::owner_less<>>
      float_layers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_NOTES_H_
