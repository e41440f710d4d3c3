// The part of the store that changes limits and gives memory back.

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "process/heap.h"
#include "store/store.h"

namespace primcache::store {

void Store::SetCapacity(size_t capacity) {
  Edit([&](Ledger& ledger, Sweep& sweep) {
    Limits limits = ledger.limits();
    limits.capacity = capacity;
    enabled_ = capacity > 0;
    ledger.SetLimits(limits, sweep);
  });
  ReturnMemory(When::kNow);
}

void Store::SetBudget(size_t bytes) {
  if (meter_->scratchpads > bytes / 2) TrimTables();
  Edit([&](Ledger& ledger, Sweep& sweep) {
    Limits limits = ledger.limits();
    budget_bytes_ = limits.budget_bytes = bytes;
    ledger.SetLimits(limits, sweep);
  });
  ReturnMemory(When::kNow);
}

void Store::SetSessionBudget(SessionId id, size_t bytes) {
  Edit([&](Ledger& ledger, Sweep& sweep) {
    ledger.SetSessionBudget(id, bytes, sweep);
  });
  ReturnMemory(When::kIfGrown);
}

void Store::Trim(size_t bytes) {
  TrimTables();
  Edit([&](Ledger& ledger, Sweep& sweep) { ledger.Shrink(bytes, sweep); });
  ReturnMemory(When::kNow);
}

void Store::TrimTables() {
  std::vector<std::shared_ptr<FrontTable>> tables;
  Edit([&](Ledger& ledger, Sweep&) {
    for (FrontTable* table : ledger.tables())
      tables.push_back(table->shared_from_this());
  });
  for (const std::shared_ptr<FrontTable>& table : tables) table->PostTrim();
}

std::shared_ptr<ScratchpadCharge> Store::ChargeScratchpad(size_t bytes) {
  auto charge = std::make_shared<ScratchpadCharge>(meter_, bytes);
  const size_t share = budget_bytes_ / 2;
  if (bytes > share) return charge;
  const auto now = std::chrono::steady_clock::now();
  if (charge->Keep(share)) {
    Edit([&](Ledger& ledger, Sweep& sweep) {
      ledger.Shrink(ledger.limits().budget_bytes, sweep);
    });
  } else if (now - last_scratchpad_trim_.load() > std::chrono::seconds(1)) {
    // Idle threads may be holding the share. Busy ones must not lose theirs
    // over and over, hence the pause.
    last_scratchpad_trim_ = now;
    TrimTables();
  }
  return charge;
}

void Store::Reweigh(absl::FunctionRef<size_t(const Node&)> weigh) {
  Edit([&](Ledger& ledger, Sweep& sweep) { ledger.Reweigh(weigh, sweep); });
}

// Trims once the free memory that we can have caused passes a sixteenth of what
// is charged, or `step` while that is little. With over half the budget in use,
// the caller waits for its turn to trim.
void Store::ReturnMemory(When when) {
  const bool first = least_uncharged_ == std::numeric_limits<int64_t>::max();
  const size_t step = std::clamp<size_t>(budget_bytes_ / 32, 1 << 20, 4 << 20);
  if (!return_memory_ ||
      (when == When::kIfGrown && !first && meter_->slack < step))
    return;
  const size_t ours = untrimmed_ += meter_->slack.exchange(0);
  // All that is resident and not charged: the host's memory, and free memory.
  const auto uncharged = [&] {
    return static_cast<int64_t>(process::ResidentBytes()) -
           static_cast<int64_t>(Charged());
  };
  if (when == When::kNow) {
    process::TrimHeap();
  } else {
    const int64_t now = uncharged();
    if (now < least_uncharged_) least_uncharged_ = now;
    const size_t holes =
        std::min<size_t>(now - std::min(now, least_uncharged_.load()), ours);
    const size_t charged = Charged();
    if (holes <= std::max(step, charged / 16) ||
        !process::TrimIfAffordable(ours, charged + holes > budget_bytes_ / 2))
      return;
  }
  untrimmed_ = 0;
  least_uncharged_ = uncharged();
}

}  // namespace primcache::store
