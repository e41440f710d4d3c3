// A context's dump and compare settings, and their work around an execution.
// Thread-safe.

#ifndef PRIMCACHE_INSPECT_INSPECTOR_H_
#define PRIMCACHE_INSPECT_INSPECTOR_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "device/stream.h"
#include "primcache/inspect.h"
#include "primcache/stats.h"
#include "process/fork.h"

namespace primcache::inspect {

struct InspectedOp;

class Inspector {
 public:
  absl::Status SetDump(DumpOptions options);
  absl::Status SetCompare(CompareOptions options);

  // All that a call reads while both are off.
  bool active() const { return modes_.load(std::memory_order_relaxed) != 0; }
  bool compares_custom() const {
    return (modes_.load(std::memory_order_relaxed) & kComparesCustom) != 0;
  }

  // Returns the status of `execute`, whatever happens to the inspection. An op
  // that is inspected has the stream to itself, and is waited for.
  absl::Status Run(OpKind kind, device::Stream& stream,
                   absl::FunctionRef<InspectedOp()> describe,
                   absl::FunctionRef<absl::Status()> execute);

  CompareStats stats() const { return {compared_, mismatched_, failed_}; }

 private:
  static constexpr int kOn = 1;
  static constexpr int kComparesCustom = 2;

  struct Settings {
    DumpOptions dump;
    CompareOptions compare;
  };

  void Change(absl::FunctionRef<void(Settings&)> change);

  std::atomic<int> modes_{0};
  alignas(64) process::Mutex mutex_;
  std::shared_ptr<const Settings> settings_ ABSL_GUARDED_BY(mutex_);
  std::atomic<uint64_t> compared_{0};
  std::atomic<uint64_t> mismatched_{0};
  std::atomic<uint64_t> failed_{0};
};

}  // namespace primcache::inspect

#endif  // PRIMCACHE_INSPECT_INSPECTOR_H_
