// One thread's slots. A hit touches this table and nothing shared.
//
// The owner holds the table for the whole of a call. Other threads never wait
// for it, since a call can run for seconds: they post what must go, and
// whoever holds the table does that as it lets go. If nobody does, the poster
// takes the table and does it at once, so an idle thread pins nothing.

#ifndef PRIMCACHE_STORE_FRONT_TABLE_H_
#define PRIMCACHE_STORE_FRONT_TABLE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "process/fork.h"
#include "store/records.h"

namespace primcache::store {

class alignas(64) FrontTable : public std::enable_shared_from_this<FrontTable> {
 public:
  // `on_trim` frees what else the owner keeps. It runs with the table held.
  explicit FrontTable(std::function<void()> on_trim = nullptr)
      : on_trim_(std::move(on_trim)) {}

  // For the owner, as with a mutex. lock() waits only for a poster.
  void lock() {
    if (!try_lock()) [[unlikely]] {
      WaitForPoster();
    }
  }
  bool try_lock() {
    uint32_t expected = 0;
    return state_.compare_exchange_strong(expected, kHeld,
                                          std::memory_order_acquire);
  }
  void unlock() {
    if (!TryLetGo()) [[unlikely]] {
      ReadMailAndLetGo();
    }
  }

  // These need the table held. A slot that was found lasts until it is let go.
  const std::shared_ptr<Slot>* Find(KeyView key) const {
    const auto found = slots_.find(key);
    return found == slots_.end() ||
                   (*found)->revoked.load(std::memory_order_relaxed)
               ? nullptr
               : &*found;
  }
  // The slot that followed the last one before, or null. If it has the key that
  // is sought, Confirm() it; if not, use FindAndFollow().
  Slot* Expected() const {
    if (last_ == nullptr || last_->successor_epoch != epoch_ ||
        last_->successor->revoked.load(std::memory_order_relaxed))
        [[unlikely]] {
      return nullptr;
    }
    return last_->successor;
  }
  void Confirm(Slot& expected) { last_ = &expected; }
  Slot* FindAndFollow(KeyView key);
  // Both steps, for a key that is written already. It is hashed only if need
  // be.
  [[gnu::always_inline]] Slot* FindNext(const auto& key) {
    Slot* const expected = Expected();
    if (expected == nullptr || expected->key.view() != KeyView{key.words()})
      return FindAndFollow({key.words(), key.Hash()});
    return last_ = expected;
  }
  void Install(std::shared_ptr<Slot> slot);
  // Returns every slot. `on_trim` is not called again.
  std::vector<std::shared_ptr<Slot>> Close();

  // These are for any thread.
  void PostRevoked(std::shared_ptr<Slot> slot);
  void PostTrim();

  size_t size() const { return slots_.size(); }
  HitLog& log() { return log_; }
  Tally& hits(OpKind kind) { return hits_[static_cast<size_t>(kind)]; }

 private:
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kMail = 2;

  struct ByKey {
    using is_transparent = void;
    static KeyView View(KeyView key) { return key; }
    static KeyView View(const std::shared_ptr<Slot>& slot) {
      return slot->key.view();
    }
    size_t operator()(const auto& a) const { return View(a).hash; }
    bool operator()(const auto& a, const auto& b) const {
      return View(a) == View(b);
    }
  };

  using Slots = absl::flat_hash_set<std::shared_ptr<Slot>, ByKey, ByKey>;

  bool TryLetGo() {
    uint32_t expected = kHeld;
    return state_.compare_exchange_strong(
        expected, 0, std::memory_order_release, std::memory_order_relaxed);
  }
  // Before any slot leaves the table.
  void ForgetOrder() {
    last_ = nullptr;
    ++epoch_;
  }
  void WaitForPoster();
  void Ring();
  void ReadMailAndLetGo();

  std::atomic<uint32_t> state_{0};
  Slot* last_ = nullptr;
  uint64_t epoch_ = 1;
  HitLog log_;
  std::array<Tally, kMaxOpKinds> hits_;
  Slots slots_;
  // How many more insertions are sure to fit.
  size_t room_ = 0;
  std::function<void()> on_trim_;

  process::Mutex mail_mutex_;
  RevokedSlots revoked_ ABSL_GUARDED_BY(mail_mutex_);
  bool trim_ ABSL_GUARDED_BY(mail_mutex_) = false;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_FRONT_TABLE_H_
