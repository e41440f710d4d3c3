// The part of the store that changes limits and gives memory back.

#include <algorithm>
#include <chrono>
#include <vector>

#include "store/store.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace primcache::store {

void Store::SetCapacity(size_t capacity) {
  Edit([&](Sweep& sweep) {
    Limits limits = ledger_.limits();
    limits.capacity = capacity;
    enabled_ = capacity > 0;
    ledger_.SetLimits(limits, sweep);
  });
  ReturnMemory(When::kNow);
}

void Store::SetBudget(size_t bytes) {
  if (meter_->scratchpads > bytes / 2) TrimTables();
  Edit([&](Sweep& sweep) {
    Limits limits = ledger_.limits();
    budget_bytes_ = limits.budget_bytes = bytes;
    ledger_.SetLimits(limits, sweep);
  });
  ReturnMemory(When::kNow);
}

void Store::SetSessionBudget(SessionId id, size_t bytes) {
  Edit([&](Sweep& sweep) { ledger_.SetSessionBudget(id, bytes, sweep); });
  ReturnMemory(When::kWorthIt);
}

void Store::Trim(size_t bytes) {
  TrimTables();
  Edit([&](Sweep& sweep) { ledger_.Shrink(bytes, sweep); });
  ReturnMemory(When::kNow);
}

void Store::TrimTables() {
  std::vector<std::shared_ptr<FrontTable>> tables;
  Edit([&](Sweep&) {
    for (FrontTable* table : ledger_.tables())
      tables.push_back(table->shared_from_this());
  });
  for (const std::shared_ptr<FrontTable>& table : tables) table->PostTrim();
}

bool Store::ChargeScratchpad(size_t bytes) {
  const size_t share = budget_bytes_ / 2;
  if (bytes > share) return false;
  if (meter_->scratchpads.fetch_add(bytes) + bytes <= share) {
    Edit([&](Sweep& sweep) {
      ledger_.Shrink(ledger_.limits().budget_bytes, sweep);
    });
    return true;
  }
  meter_->scratchpads -= bytes;
  // Idle threads may be holding the share. Busy ones must not lose theirs over
  // and over, hence the pause.
  const auto now = std::chrono::steady_clock::now();
  if (now - last_scratchpad_trim_.load() > std::chrono::seconds(1)) {
    last_scratchpad_trim_ = now;
    TrimTables();
  }
  return false;
}

void Store::ReleaseScratchpad(size_t bytes, bool charged) {
  if (!charged) return;
  meter_->scratchpads -= bytes;
  meter_->freed += bytes;
}

void Store::ReturnMemory([[maybe_unused]] When when) {
#ifdef __GLIBC__
  // glibc keeps freed memory until it is asked, which takes a millisecond or
  // two.
  const size_t enough =
      std::clamp<size_t>(budget_bytes_ / 8, 1 << 20, 32 << 20);
  const size_t freed = meter_->freed;
  if (!return_memory_ || (when != When::kNow && freed < enough)) return;
  // A miss is on a request's path, so it lets garbage fill the unused budget.
  if (when == When::kNeeded && freed < 4 * enough) {
    const std::lock_guard lock(mutex_);
    if (ledger_.Charged() + freed <= budget_bytes_) return;
  }
  meter_->freed = 0;
  malloc_trim(0);
#endif
}

}  // namespace primcache::store
