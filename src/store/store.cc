#include "store/store.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "process/thread_memory.h"

namespace primcache::store {
namespace {

using State = Node::State;

// Values that are being made may always take this much, whatever the budget.
constexpr size_t kLeastRoom = size_t{16} << 20;

std::shared_ptr<Slot> NewSlot(const std::shared_ptr<Node>& node,
                              FrontTable& table, const Request& request,
                              Store::Bind bind) {
  std::shared_ptr<Slot> slot = bind(*node->value);
  slot->key = StoredKey(request.front_key);
  slot->kind = node->kind;
  slot->node = node;
  slot->bytes += slot->key.bytes();
  slot->table = table.weak_from_this();
  return slot;
}

}  // namespace

Store::Store(const Limits& limits, bool return_memory, Sweep::Observer on_evict)
    : meter_(std::make_shared<Meter>()),
      on_evict_(std::move(on_evict)),
      enabled_(limits.capacity > 0),
      return_memory_(return_memory),
      budget_bytes_(limits.budget_bytes),
      ledger_(limits, meter_, [this](const Node& node) { map_.Erase(node); }) {}

Store::~Store() {
  // Destroying it would wait for waiters that a fork left behind.
  if (process::LongSection::Interrupted()) process::Abandon(landed_);
  Edit([&](Ledger& ledger, Sweep& sweep) { ledger.Clear(sweep); });
}

void Store::AddTable(FrontTable& table) {
  const process::Lock lock(mutex_);
  ledger_.AddTable(table);
}

void Store::RemoveTable(FrontTable& table, uint64_t thread) {
  std::vector<std::shared_ptr<Slot>> slots;
  {
    const std::lock_guard hold(table);
    slots = table.Close();
  }
  Edit([&](Ledger& ledger, Sweep& sweep) {
    ledger.RemoveTable(table, thread, slots, sweep);
  });
}

absl::StatusOr<Resolved> Store::Resolve(FrontTable& table,
                                        const Request& request, Make make,
                                        Bind bind) {
  const process::LongSection section;
  if (process::LongSection::Interrupted())
    return process::LongSection::status();
  ReturnMemory(When::kIfGrown);
  absl::StatusOr<Resolved> resolved = FindOrMake(table, request, make, bind);
  // The caller holds the table, so if the slot is revoked after this check, the
  // mail is read after it is installed.
  if (resolved.ok() && !resolved->slot->revoked) table.Install(resolved->slot);
  return resolved;
}

absl::StatusOr<Resolved> Store::FindOrMake(FrontTable& table,
                                           const Request& request, Make make,
                                           Bind bind) {
  while (enabled_ && request.cacheable) {
    const auto [node, added] = map_.FindOrAdd(request.key, request.kind);
    if (added) return Lead(node, true, table, request, make, bind);
    if (node->state == State::kMaking && !Await(*node, request.scope.thread))
      break;
    if (!node->failure.ok()) return node->failure;
    // Cleared or evicted meanwhile.
    if (node->state == State::kGone) continue;

    return Join(node, table, request, bind);
  }
  return Lead(std::make_shared<Node>(request.key, request.kind), false, table,
              request, make, bind);
}

Resolved Store::Join(const std::shared_ptr<Node>& node, FrontTable& table,
                     const Request& request, Bind bind) {
  const std::shared_ptr<Slot> slot = NewSlot(node, table, request, bind);
  Sweep sweep(on_evict_);
  const process::Lock lock(mutex_);
  return Publish(slot, node->state == State::kCached, table, request.scope,
                 sweep);
}

Resolved Store::Find(FrontTable& table, const Request& request, Bind bind) {
  process::Lock lock(mutex_);
  const std::shared_ptr<Node> node = map_.Find(request.key);
  const bool cached = node != nullptr && node->state == State::kCached;
  lock.unlock();
  if (!cached) return {};
  Resolved resolved = Join(node, table, request, bind);
  if (!resolved.slot->revoked) table.Install(resolved.slot);
  return resolved;
}

void Store::Replace(FrontTable& table, const Request& request, Made made,
                    Bind bind) {
  ReturnMemory(When::kIfGrown);
  const auto node = std::make_shared<Node>(request.key, request.kind);
  node->value = std::move(made.value);
  node->bytes = made.bytes;
  meter_->slack += made.bytes;
  node->parts = std::move(made.parts);
  node->thread_bound = request.thread_bound;
  const std::shared_ptr<Slot> slot = NewSlot(node, table, request, bind);
  {
    Sweep sweep(on_evict_);
    // Find() takes it too, and so sees the old value or the new.
    const process::Lock lock(mutex_);
    if (const std::shared_ptr<Node> old = map_.Find(request.key))
      ledger_.Erase(*old, sweep);
    const absl::Cleanup unless_cached = [&] {
      if (node->state != State::kMaking) return;
      map_.Erase(*node);
      node->Retire(meter_);
    };
    map_.FindOrAdd(node);
    Publish(slot, /*cacheable=*/true, table, request.scope, sweep);
  }
  if (!slot->revoked) table.Install(slot);
}

void Store::Erase(KeyView key) {
  const std::shared_ptr<Node> node = map_.Find(key);
  if (node == nullptr) return;
  Edit([&](Ledger& ledger, Sweep& sweep) {
    if (node->state == State::kCached) ledger.Erase(*node, sweep);
  });
}

void Store::EraseIf(absl::FunctionRef<bool(const Node&)> select) {
  Edit([&](Ledger& ledger, Sweep& sweep) { ledger.EraseIf(select, sweep); });
  ReturnMemory(When::kIfGrown);
}

bool Store::Await(const Node& node, uint64_t thread) {
  process::Lock lock(mutex_);
  // Two factories could each be waiting for the other's key.
  if (std::ranges::any_of(flights_, [&](const Flight* flight) {
        return flight->scope.thread == thread;
      }))
    return false;
  while (node.state == State::kMaking) landed_->wait(lock);
  return true;
}

absl::StatusOr<Resolved> Store::Lead(std::shared_ptr<Node> node, bool mapped,
                                     FrontTable& table, const Request& request,
                                     Make make, Bind bind) {
  Flight flight = {std::move(node), request.scope, mapped, request.may_compile};
  Resolved resolved;
  bool compiled = false;
  absl::Status status = Fly(
      flight, make,
      [&](const Made& made) {
        compiled = made.compiled;
        flight.node->thread_bound = request.thread_bound;
        resolved.slot = NewSlot(flight.node, table, request, bind);
      },
      [&](Sweep& sweep) {
        mutex_.AssertHeld();
        if (compiled) ledger_.CountCompile(*flight.node, request.scope.session);
        resolved =
            Publish(resolved.slot, flight.mapped, table, request.scope, sweep);
        // The values that other threads are making need room to be made in.
        crowd_ =
            std::max(0.9 * crowd_, static_cast<double>(flights_.size() - 1));
        const auto room =
            static_cast<size_t>(crowd_ * static_cast<double>(garbage_));
        ledger_.Shrink(budget_bytes_ - std::min(room, budget_bytes_ / 2),
                       sweep);
      });
  if (!status.ok()) return status;
  return resolved;
}

absl::StatusOr<Prepared> Store::Prepare(KeyView key, OpKind kind,
                                        const Purpose& purpose, Make make) {
  const process::LongSection section;
  if (process::LongSection::Interrupted())
    return process::LongSection::status();
  ReturnMemory(When::kIfGrown);
  while (enabled_) {
    const auto [node, added] = map_.FindOrAdd(key, kind);
    if (!added) {
      if (node->state == State::kMaking && !Await(*node, purpose.thread)) break;
      if (!node->failure.ok()) return node->failure;
      if (node->state == State::kGone) continue;
      return Hold(node, purpose);
    }
    Flight flight = {
        node,
        {purpose.held_by.value_or(kDefaultSession), purpose.thread},
        true};
    Prepared prepared = {nullptr, true};
    absl::Status status = Fly(
        flight, make, [](const Made&) {},
        [&](Sweep& sweep) {
          mutex_.AssertHeld();
          prepared.cleared = !flight.mapped;
          if (flight.mapped && ledger_.AdmitAhead(flight.node, purpose, sweep))
            prepared.node = flight.node;
        });
    if (!status.ok()) return status;
    return prepared;
  }
  return Prepared{};
}

Prepared Store::Hold(const std::shared_ptr<Node>& node,
                     const Purpose& purpose) {
  Sweep sweep(on_evict_);
  const process::Lock lock(mutex_);
  if (node->state != State::kCached) return {.node = nullptr, .cleared = true};
  return {ledger_.AdmitAhead(node, purpose, sweep) ? node : nullptr};
}

std::shared_ptr<const Node> Store::Peek(KeyView key) {
  std::shared_ptr<Node> node = map_.Find(key);
  if (node == nullptr) return nullptr;
  const process::Lock lock(mutex_);
  if (node->state != State::kCached) return nullptr;
  ledger_.Use(*node);
  return node;
}

absl::Status Store::Fly(Flight& flight, Make make,
                        absl::FunctionRef<void(const Made&)> finish,
                        absl::FunctionRef<void(Sweep&)> publish) {
  Sweep sweep(on_evict_);
  Node& making = *flight.node;
  // However this ends, an exception included, the waiters must wake.
  const absl::Cleanup land = [&] {
    {
      const process::Lock lock(mutex_);
      std::erase(flights_, &flight);
      if (making.state == State::kMaking) {
        Cancel(flight);
        making.Retire(meter_);
      }
    }
    landed_->notify_all();
  };
  process::Lock lock(mutex_);
  // A thread that waits for a parallel loop of ours may take up another task,
  // which may want the same key. That one makes a value of its own.
  for (const Flight* outer : flights_) {
    if (making.kind == OpKind::kCustom &&
        outer->scope.thread == flight.scope.thread &&
        outer->node->key.view() == making.key.view()) {
      return absl::FailedPreconditionError(
          "its factory asked the cache for its own key");
    }
  }
  // Too many at once would take more than the room that is left for them. The
  // others may be waiting for this thread, so it does not wait for long.
  landed_->wait_for(lock, std::chrono::milliseconds(20), [&] {
    mutex_.AssertHeld();
    return flights_.size() * garbage_ <=
           std::max(budget_bytes_ / 2, kLeastRoom);
  });
  flights_.push_back(&flight);
  const bool counts_faults = flight.mapped && flight.may_compile;
  lock.unlock();

  const size_t faulted = counts_faults ? process::BytesFaultedIn() : 0;
  const auto start = std::chrono::steady_clock::now();
  absl::StatusOr<Made> made = make();
  if (!made.ok()) return making.failure = made.status();
  making.make_time =
      std::chrono::steady_clock::now() - start - made->other_time;
  making.value = std::move(made->value);
  making.bytes = made->bytes;
  making.stranded_bytes = made->stranded_bytes;
  // A compile that used free memory has not made the process grow, however much
  // it freed or pushes out. But it may have split a hole that the host uses.
  const bool counted = faulted > 0 && made->compiled && made->garbage_bytes > 0;
  meter_->slack +=
      counted ? std::max(process::BytesFaultedIn() - faulted, made->bytes / 2)
              : made->garbage_bytes;
  finish(*made);

  lock.lock();
  garbage_ = made->garbage_bytes;
  publish(sweep);
  return absl::OkStatus();
}

Resolved Store::Publish(std::shared_ptr<Slot> slot, bool cacheable,
                        FrontTable& table, const Scope& scope, Sweep& sweep) {
  if (const bool fits = ledger_.Fits(*slot, scope.session);
      !cacheable || !fits) {
    if (scope.counted) ledger_.CountUncached(*slot->node, scope.session, fits);
    slot->revoked = true;
    return {std::move(slot), true};
  }
  const bool miss = ledger_.Link(slot, table, scope, sweep);
  return {std::move(slot), miss};
}

void Store::Cancel(Flight& flight) {
  if (std::exchange(flight.mapped, false)) map_.Erase(*flight.node);
}

void Store::Edit(absl::FunctionRef<void(Ledger&, Sweep&)> change) {
  Sweep sweep(on_evict_);
  const process::Lock lock(mutex_);
  // They were on the stacks of threads that a fork left behind.
  if (process::LongSection::Interrupted()) flights_.clear();
  change(ledger_, sweep);
}

void Store::DropSession(SessionId id) {
  Edit([&](Ledger& ledger, Sweep& sweep) {
    mutex_.AssertHeld();
    for (Flight* flight : flights_) {
      if (flight->scope.session == id) Cancel(*flight);
    }
    ledger.DropSession(id, sweep);
  });
  ReturnMemory(When::kIfGrown);
}

void Store::Clear() {
  Edit([&](Ledger& ledger, Sweep& sweep) {
    mutex_.AssertHeld();
    for (Flight* flight : flights_) Cancel(*flight);
    ledger.Clear(sweep);
  });
  TrimTables();
  ReturnMemory(When::kNow);
}

bool Store::HasLimitsOfItsOwn(SessionId id) const {
  const process::Lock lock(mutex_);
  return id == kClearingSession || ledger_.BudgetOf(id) != kUnlimited;
}

size_t Store::Charged() const {
  const process::Lock lock(mutex_);
  return ledger_.Charged();
}

std::vector<Listed> Store::List() const {
  const process::Lock lock(mutex_);
  return ledger_.List();
}

std::vector<Miss> Store::RecentMisses() const {
  const process::Lock lock(mutex_);
  return ledger_.history().RecentMisses();
}

Stats Store::Report() const {
  const process::Lock lock(mutex_);
  return ledger_.Report();
}

}  // namespace primcache::store
