#include "store/front_table.h"

#include <chrono>
#include <new>
#include <thread>
#include <utility>

namespace primcache::store {

Slot* FrontTable::FindAndFollow(KeyView key) {
  const std::shared_ptr<Slot>* found = Find(key);
  if (found == nullptr) return nullptr;
  if (last_ != nullptr) {
    last_->successor = found->get();
    last_->successor_epoch = epoch_;
  }
  return last_ = found->get();
}

void FrontTable::Install(std::shared_ptr<Slot> slot) {
  // Any slot under this key is a revoked one whose mail has yet to be read.
  if (slots_.erase(slot->key.view()) > 0) ForgetOrder();
  // An abseil table that fails to grow is left broken, so this one never grows.
  if (room_ == 0) {
    Slots larger(2 * slots_.size() + 16);
    larger.insert(slots_.begin(), slots_.end());
    slots_.swap(larger);
    room_ = slots_.size() / 2 + 8;
  }
  --room_;
  slots_.insert(std::move(slot));
}

std::vector<std::shared_ptr<Slot>> FrontTable::Close() {
  on_trim_ = nullptr;
  ForgetOrder();
  std::vector<std::shared_ptr<Slot>> all(slots_.begin(), slots_.end());
  slots_.clear();
  room_ = 0;
  return all;
}

void FrontTable::PostRevoked(std::shared_ptr<Slot> slot) {
  {
    const process::Lock lock(mail_mutex_);
    revoked_.Push(std::move(slot));
  }
  Ring();
}

void FrontTable::PostTrim() {
  {
    const process::Lock lock(mail_mutex_);
    trim_ = true;
  }
  Ring();
}

void FrontTable::WaitForPoster() {
  constexpr int kYields = 64;
  for (int tries = 0; !try_lock(); ++tries) {
    if (tries < kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void FrontTable::Ring() {
  // Or a forked child could find its own table held by a thread that it lacks.
  const process::LongSection section;
  // One step both announces the mail and tries for the table, so a holder
  // cannot let go between the two and leave the mail unread.
  if ((state_.fetch_or(kHeld | kMail) & kHeld) == 0) ReadMailAndLetGo();
}

void FrontTable::ReadMailAndLetGo() {
  // Destroyed once the table is free: that may destroy primitives.
  RevokedSlots removed;
  do {
    state_.fetch_and(~kMail);
    RevokedSlots revoked;
    bool trim = false;
    {
      const process::Lock lock(mail_mutex_);
      revoked.Swap(revoked_);
      trim = std::exchange(trim_, false);
    }
    while (std::shared_ptr<Slot> slot = revoked.Pop()) {
      ForgetOrder();
      const auto found = slots_.find(slot);
      if (found != slots_.end() && *found == slot) slots_.erase(found);
      removed.Push(std::move(slot));
    }
    if (slots_.empty()) {
      Slots().swap(slots_);
      room_ = 0;
    }
    if (trim && on_trim_) on_trim_();
  } while (!TryLetGo());
}

}  // namespace primcache::store
