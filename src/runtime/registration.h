// A registration of weights, and each set of values that it has had.
// Thread-safe.

#ifndef PRIMCACHE_RUNTIME_REGISTRATION_H_
#define PRIMCACHE_RUNTIME_REGISTRATION_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "plan/packing.h"
#include "primcache/weights.h"
#include "process/fork.h"
#include "runtime/runtime.h"

namespace primcache::runtime {

// Points at bytes, and keeps them if they have an owner.
using Bytes = std::shared_ptr<const void>;

// One set of values. Its packed copies go when it does.
class Version {
 public:
  explicit Version(Bytes values);
  ~Version();

  SessionId id() const { return id_; }
  void AddUser(Runtime& runtime);

  struct Source {
    Bytes values;
    // Whether they have gone, and these were made from the copy that was kept.
    bool unpacked = false;
  };
  // As they were registered. May throw.
  absl::StatusOr<Source> Values() const;

  // Lets go of the values and keeps `packed` in their place, if that can give
  // them back and no other copy is kept.
  bool Keep(const Bytes& packed, std::shared_ptr<const ops::Packing> packing,
            device::Stream& stream);
  // Null unless the copy that is kept has this layout.
  Bytes KeptAs(const ops::Packing& packing) const;

 private:
  struct Held {
    Bytes bytes;
    // Null while the bytes are the values.
    std::shared_ptr<const ops::Packing> packing = {};
    std::shared_ptr<const device::Engine> engine = {};
  };
  Held held() const;

  const SessionId id_;
  mutable process::Mutex mutex_;
  Held held_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Runtime>> users_ ABSL_GUARDED_BY(mutex_);
};

class Registration : public std::enable_shared_from_this<Registration> {
 public:
  SessionId current_id() const {
    return current_id_.load(std::memory_order_acquire);
  }
  std::shared_ptr<Version> current() const;
  void Replace(const void* data, Bytes owner);

  std::atomic<bool> handed_over{false};

 private:
  std::atomic<SessionId> current_id_{0};
  mutable process::Mutex mutex_;
  std::shared_ptr<Version> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_REGISTRATION_H_
