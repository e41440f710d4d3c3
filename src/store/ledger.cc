#include "store/ledger.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace primcache::store {
namespace {

constexpr size_t kMaxIdleSessions = 256;

// Each record with its allocator overhead and its places in the indexes.
constexpr size_t kEntryBytes = 192;
constexpr size_t kGroupBytes = 256;
constexpr size_t kSessionBytes = 512;
constexpr size_t kTableBytes = 2048;

// The nodes that strand memory may strand this share of the budget, and may be
// this many. Small ones would otherwise crowd primitives out of the capacity.
constexpr size_t kStrandedShare = 4;
constexpr size_t kMostStranding = 1024;

// Never empty, as the name of a session's holdings is.
std::string GroupName(std::string_view of) { return "=" + std::string(of); }

size_t BytesOf(const Group& group) {
  return kGroupBytes + 2 * group.name.size();
}

}  // namespace

Sweep::~Sweep() {
  while (std::shared_ptr<Slot> slot = slots_.Pop()) {
    if (auto table = slot->table.lock()) table->PostRevoked(std::move(slot));
  }
  while (nodes_ != nullptr) {
    if (nodes_->evicted && on_evict_) on_evict_(*nodes_);
    nodes_ = std::exchange(nodes_->link, nullptr);
  }
}

Ledger::Ledger(const Limits& limits, std::shared_ptr<Meter> meter,
               std::function<void(const Node&)> unmap)
    : limits_(limits), meter_(std::move(meter)), unmap_(std::move(unmap)) {}

void Ledger::Touch(Group& group) {
  if (latest_shape_.load(std::memory_order_relaxed) == &group) return;
  latest_shape_.store(&group, std::memory_order_relaxed);
  group.used.store(++shape_clock_, std::memory_order_relaxed);
}

size_t Ledger::Charged() const {
  return limits_.charges_records ? bytes_.total() + PolicyBytes() +
                                       meter_->scratchpads + meter_->outside
                                 : bytes_.primitives;
}

bool Ledger::Fits(const Slot& slot, SessionId session) const {
  const size_t bytes = slot.node->bytes +
                       (limits_.charges_records ? slot.bytes + kEntryBytes : 0);
  return limits_.capacity > 0 &&
         bytes <= std::min(limits_.budget_bytes, BudgetOf(session));
}

size_t Ledger::BudgetOf(SessionId id) const {
  const auto found = sessions_.find(id);
  return found != sessions_.end() ? found->second->budget_bytes : kUnlimited;
}

void Ledger::ReadHitLogs() {
  for (FrontTable* table : tables_) {
    table->log().Read(hits_);
    for (const auto& [when, id] : hits_) {
      if (void* const node = policy_.Find(id)) Use(*static_cast<Node*>(node));
    }
  }
}

void Ledger::Use(Node& node) {
  node.used = ++clock_;
  policy_.Touch(node.id);
  if (node.stranding != nullptr) node.stranding->Touch(node.id);
  for (const uint64_t id : node.parts) {
    if (void* const part = policy_.Find(id)) {
      static_cast<Node*>(part)->used = clock_;
      policy_.Touch(id);
    }
  }
}

void Ledger::UpdateRoom() {
  const size_t others = Charged() - bytes_.primitives;
  const size_t budget = limits_.budget_bytes;
  policy_.SetRoom({limits_.capacity, budget == kUnlimited
                                         ? budget
                                         : budget - std::min(budget, others)});
  for (Policy& each : stranding_)
    each.SetRoom(budget == kUnlimited
                     ? Policy::Room()
                     : Policy::Room{kMostStranding, budget / kStrandedShare});
}

void Ledger::Admit(const std::shared_ptr<Node>& node) {
  // The hash, so that the policy knows a key again after evicting it.
  node->id = node->key.view().hash;
  while (policy_.Find(node->id) != nullptr) ++node->id;
  UpdateRoom();
  policy_.Insert(node->id, node->bytes,
                 static_cast<double>(node->make_time.count()), node.get());
  bytes_.primitives += node->bytes;
  node->admitted = node->used = ++clock_;
  node->link = node;
  node->state = Node::State::kCached;
  for (const uint64_t id : node->parts) {
    if (void* const part = policy_.Find(id))
      static_cast<Node*>(part)->is_part = true;
  }
  if (node->stranded_bytes == 0) return;
  // One that is needed again soon after it went is let off, so that a model of
  // one size ends up with all of its plans. Nor may one displace all the rest.
  constexpr size_t kLeastThatFit = 4;
  const size_t room = stranding_[kMuch].room().bytes;
  Policy& own =
      stranding_[node->stranded_bytes <= room / kMostStranding ? kLittle
                                                               : kMuch];
  own.Insert(node->id,
             own.Remembers(node->id)
                 ? 1
                 : std::min(node->stranded_bytes, room / kLeastThatFit),
             /*cost=*/1, node.get());
  node->stranding = &own;
}

void Ledger::LimitStranding(Sweep& sweep) {
  for (Policy& each : stranding_) {
    while (each.size() > 1 && each.IsOverfull()) {
      Node& victim = *static_cast<Node*>(each.Evict());
      victim.stranding = nullptr;
      policy_.Forget(victim.id);
      RemoveNode(victim, Cause::kLimit, sweep);
    }
  }
}

bool Ledger::Link(const std::shared_ptr<Slot>& slot, FrontTable& table,
                  const Scope& scope, Sweep& sweep) {
  Node& node = *slot->node;
  ReadHitLogs();
  table.log().Reserve(table.size() + 1);
  const bool compiled = node.state == Node::State::kMaking;
  if (compiled) {
    Admit(slot->node);
  } else {
    Use(node);
  }
  slot->mark.id = node.id;

  Session& session = SessionFor(scope.session);
  auto tally = session.hits.find(&table);
  if (tally == session.hits.end())
    tally = session.hits.emplace(&table, std::make_shared<LoneTally>()).first;
  slot->session_hits = tally->second;

  const std::shared_ptr<Group> group = GroupFor(session, scope);
  const auto [entry, miss] = EntryFor(node, *group);
  entry.slots.push_back(slot);
  slot->entry = &entry;
  session.bytes += slot->bytes;
  bytes_.front_tables += slot->bytes;
  for (Counters* counters : {&session.counters, &CountersOf(node.kind)}) {
    if (scope.counted) ++(miss ? counters->misses : counters->hits);
  }

  ++node.uses;
  if (miss && scope.counted)
    NoteMiss(node, scope.session,
             compiled ? Miss::Sort::kCompiled : Miss::Sort::kJoined);

  if (scope.session == kClearingSession && !scope.holding) {
    slot->shape = group;
    Touch(*group);
    DropOldShapes(*group, scope.shape_capacity, sweep);
  }
  FitSession(session, &entry, sweep);
  LimitStranding(sweep);
  Shrink(limits_.budget_bytes, sweep);
  return miss;
}

bool Ledger::HasRoomFor(const Node& node, const Purpose& purpose) const {
  // What its first user will add.
  constexpr size_t kUseBytes = 6 << 10;
  const auto found =
      purpose.held_by ? sessions_.find(*purpose.held_by) : sessions_.end();
  if (found != sessions_.end() &&
      !node.entries_by_session.contains(found->second.get()) &&
      (purpose.evicts ? 0 : found->second->bytes) + node.bytes + kUseBytes >
          found->second->budget_bytes)
    return false;
  if (node.state == Node::State::kCached) return true;
  const size_t budget = limits_.budget_bytes;
  if (purpose.evicts)
    return limits_.capacity > 0 && node.bytes + kUseBytes <= budget;
  // A warm-up leaves an eighth of the budget to the requests.
  const size_t unused = policy_.size() + 1 - std::min(policy_.size(), entries_);
  return policy_.size() < limits_.capacity &&
         Charged() + node.bytes + unused * kUseBytes <= budget - budget / 8;
}

bool Ledger::AdmitAhead(const std::shared_ptr<Node>& node,
                        const Purpose& purpose, Sweep& sweep) {
  const bool compiled = node->state == Node::State::kMaking;
  if (compiled) {
    ++ahead_.compiles;
    ahead_.compile_time += node->make_time;
  }
  if (!HasRoomFor(*node, purpose)) return false;
  ReadHitLogs();
  if (compiled) {
    Admit(node);
    node->warmed = !purpose.held_by;
  } else {
    Use(*node);
  }
  if (purpose.held_by) {
    const Entry& entry = Hold(*node, *purpose.held_by);
    FitSession(*entry.group->session, &entry, sweep);
  }
  Shrink(limits_.budget_bytes, sweep);
  return node->state == Node::State::kCached;
}

Session& Ledger::SessionFor(SessionId id) {
  if (const auto found = sessions_.find(id); found != sessions_.end()) {
    return *found->second;
  }
  while (idle_sessions_.size() >= kMaxIdleSessions) {
    EraseSession(*idle_sessions_.front());
  }
  auto made = std::make_unique<Session>();
  Session& session = *made;
  std::list<Session*> place = {&session};
  session.id = id;
  session.idle = true;
  session.place = place.begin();
  sessions_.emplace(id, std::move(made));
  idle_sessions_.splice(idle_sessions_.end(), place);
  bytes_.sessions += kSessionBytes;
  return session;
}

void Ledger::UpdateIdleness(Session& session) {
  const bool idle =
      session.groups.empty() && session.budget_bytes == kUnlimited;
  if (idle == session.idle) return;
  auto& to = idle ? idle_sessions_ : busy_sessions_;
  to.splice(to.end(), idle ? busy_sessions_ : idle_sessions_, session.place);
  session.idle = idle;
}

void Ledger::EraseSession(Session& session) {
  (session.idle ? idle_sessions_ : busy_sessions_).erase(session.place);
  bytes_.sessions -= kSessionBytes;
  sessions_.erase(SessionId{session.id});
}

std::shared_ptr<Group> Ledger::GroupFor(Session& session, const Scope& scope) {
  std::string name = scope.holding ? ""
                     : scope.session == kClearingSession
                         ? GroupName(scope.shape)
                     : scope.session == kDefaultSession && !scope.across_threads
                         ? GroupName(std::to_string(scope.thread))
                         : GroupName("");
  if (const auto found = session.groups.find(name);
      found != session.groups.end()) {
    return found->second;
  }
  auto group = std::make_shared<Group>();
  group->session = &session;
  group->name = name;
  session.groups.emplace(std::move(name), group);
  bytes_.sessions += BytesOf(*group);
  UpdateIdleness(session);
  // The latest group may have been freed from this very address.
  if (scope.session == kClearingSession) latest_shape_ = nullptr;
  return group;
}

std::pair<Entry&, bool> Ledger::EntryFor(Node& node, Group& group) {
  if (const auto found = node.entries.find(&group); found != node.entries.end())
    return {*found->second, false};
  Session& session = *group.session;
  // All that can fail comes first and is undone, so that no entry is half made.
  // An empty group must not stay either, since nothing drops one.
  std::unique_ptr<Entry> made;
  Entry* added = nullptr;
  absl::Cleanup undo = [&] {
    group.entries.erase(added);
    node.entries.erase(&group);
    EraseIfEmpty(group);
  };
  made = std::make_unique<Entry>();
  Entry& entry = *(added = made.get());
  std::list<Entry*> place = {&entry};
  node.entries.emplace(&group, std::move(made));
  group.entries.insert(&entry);
  if (++node.entries_by_session[&session] == 1) session.bytes += node.bytes;
  std::move(undo).Cancel();
  entry = {&node, &group, {}, place.begin(), node.used};
  session.queue.splice(session.queue.end(), place);
  session.bytes += kEntryBytes;
  bytes_.sessions += kEntryBytes;
  if (!group.is_holdings()) ++entries_;
  return {entry, true};
}

Entry& Ledger::Hold(Node& node, SessionId session) {
  return EntryFor(node, *GroupFor(SessionFor(session),
                                  {.session = session, .holding = true}))
      .first;
}

void Ledger::DropOldShapes(const Group& keep, size_t capacity, Sweep& sweep) {
  Session& session = *keep.session;
  while (session.groups.size() - session.groups.count("") >
         std::max<size_t>(capacity, 1)) {
    Group* oldest = nullptr;
    for (const auto& [name, group] : session.groups) {
      // Hits on other threads may have stamped theirs later than the caller's.
      if (group.get() == &keep || group->is_holdings()) continue;
      if (oldest == nullptr || group->used < oldest->used) oldest = group.get();
    }
    DropGroup(*oldest, Cause::kLimit, sweep);
  }
}

void Ledger::FitSession(Session& session, const Entry* keep, Sweep& sweep) {
  const size_t kept = keep != nullptr ? 1 : 0;
  // An entry used since it was queued gets a second chance.
  while (session.bytes > session.budget_bytes && session.queue.size() > kept) {
    Entry& entry = *session.queue.front();
    const uint64_t used = entry.node->used;
    if (&entry == keep || used != entry.queued) {
      entry.queued = used;
      session.queue.splice(session.queue.end(), session.queue, entry.place);
    } else {
      DropEntry(entry, Cause::kLimit, sweep);
    }
  }
}

void Ledger::Shrink(size_t bytes, Sweep& sweep) {
  const auto over = [&] {
    return policy_.size() > limits_.capacity || Charged() > bytes;
  };
  if (!over()) return;
  ReadHitLogs();
  // Under a tiny budget the policy's history would crowd out the values.
  if (limits_.charges_records && PolicyBytes() > bytes / 4) ForgetEvicted();
  while (policy_.size() > 0 && over()) {
    Node& victim = *static_cast<Node*>(policy_.Evict());
    RemoveNode(victim, Cause::kLimit, sweep);
    if (!victim.is_part) continue;
    ForEachNode([&](Node& node) {
      if (std::ranges::count(node.parts, victim.id) == 0) return;
      policy_.Forget(node.id);
      RemoveNode(node, Cause::kLimit, sweep);
    });
  }
  if (over()) ForgetEvicted();
}

void Ledger::DropGroup(Group& group, Cause cause, Sweep& sweep) {
  // Removing the last entry destroys the group.
  auto next = group.entries.begin();
  for (size_t left = group.entries.size(); left > 0; --left) {
    DropEntry(**next++, cause, sweep);
  }
}

void Ledger::DropEntry(Entry& entry, Cause cause, Sweep& sweep) {
  Node& node = *entry.node;
  RemoveEntry(entry, cause, sweep);
  if (node.entries.empty() && !node.warmed) {
    policy_.Forget(node.id);
    RemoveNode(node, cause, sweep);
  }
}

void Ledger::RemoveEntry(Entry& entry, Cause cause, Sweep& sweep) {
  Node& node = *entry.node;
  Group& group = *entry.group;
  Session& session = *group.session;
  for (std::shared_ptr<Slot>& slot : entry.slots) {
    RemoveSlot(*slot);
    sweep.Add(std::move(slot));
  }
  if (--node.entries_by_session.at(&session) == 0) {
    node.entries_by_session.erase(&session);
    session.bytes -= node.bytes;
    if (cause == Cause::kLimit) ++session.counters.evictions;
  }
  session.bytes -= kEntryBytes;
  bytes_.sessions -= kEntryBytes;
  if (!group.is_holdings()) --entries_;
  session.queue.erase(entry.place);
  group.entries.erase(&entry);
  node.entries.erase(&group);
  EraseIfEmpty(group);
}

void Ledger::EraseIfEmpty(Group& group) {
  if (!group.entries.empty()) return;
  Session& session = *group.session;
  bytes_.sessions -= BytesOf(group);
  session.groups.erase(session.groups.find(group.name));
  UpdateIdleness(session);
}

void Ledger::RemoveSlot(Slot& slot) {
  slot.node->uses += slot.hits.count();
  slot.entry->group->session->bytes -= slot.bytes;
  bytes_.front_tables -= slot.bytes;
  slot.entry = nullptr;
  slot.revoked = true;
}

void Ledger::RemoveNode(Node& node, Cause cause, Sweep& sweep) {
  for (auto next = node.entries.begin(); next != node.entries.end();) {
    RemoveEntry(*(next++)->second, cause, sweep);
  }
  if (Policy* const own = std::exchange(node.stranding, nullptr))
    own->Forget(node.id);
  node.evicted = cause == Cause::kLimit;
  if (node.evicted) ++CountersOf(node.kind).evictions;
  history_.NoteDeparture(node.key.view().hash,
                         node.evicted ? Past::kEvicted : Past::kDropped);
  bytes_.primitives -= node.bytes;
  if (!node.evicted) meter_->slack += node.bytes;
  unmap_(node);
  node.Retire(meter_);
  sweep.Add(std::exchange(node.link, nullptr));
}

void Ledger::AddTable(FrontTable& table) {
  tables_.insert(&table);
  bytes_.front_tables += kTableBytes;
}

void Ledger::RemoveTable(FrontTable& table, uint64_t thread,
                         std::span<const std::shared_ptr<Slot>> slots,
                         Sweep& sweep) {
  ReadHitLogs();
  for (const std::shared_ptr<Slot>& slot : slots) {
    if (slot->entry == nullptr) continue;
    std::erase(slot->entry->slots, slot);
    RemoveSlot(*slot);
  }
  for (auto& [id, session] : sessions_) {
    if (auto tally = session->hits.extract(&table)) {
      session->counters.hits += tally.mapped()->count();
    }
  }
  for (size_t kind = 0; kind < kMaxOpKinds; ++kind) {
    by_kind_[kind].hits += table.hits(static_cast<OpKind>(kind)).count();
  }
  tables_.erase(&table);
  bytes_.front_tables -= kTableBytes;

  const auto session = sessions_.find(kDefaultSession);
  if (session == sessions_.end()) return;
  const auto found =
      session->second->groups.find(GroupName(std::to_string(thread)));
  if (found == session->second->groups.end()) return;
  Group& group = *found->second;
  try {
    // Or a server with a thread for each request would compile for ever.
    for (const Entry* entry : group.entries) {
      if (!entry->node->thread_bound) Hold(*entry->node, kDefaultSession);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The rest go with the thread.
  }
  DropGroup(group, Cause::kRequest, sweep);
}

void Ledger::DropSession(SessionId id, Sweep& sweep) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return;
  Session& session = *found->second;
  while (!session.queue.empty())
    DropEntry(*session.queue.front(), Cause::kRequest, sweep);
  EraseSession(session);
}

void Ledger::Clear(Sweep& sweep) {
  EraseIf([](const Node&) { return true; }, sweep);
  ForgetEvicted();
}

void Ledger::Erase(Node& node, Sweep& sweep) {
  policy_.Forget(node.id);
  RemoveNode(node, Cause::kRequest, sweep);
}

void Ledger::EraseIf(absl::FunctionRef<bool(const Node&)> select,
                     Sweep& sweep) {
  ForEachNode([&](Node& node) {
    if (select(node)) Erase(node, sweep);
  });
}

void Ledger::SetLimits(const Limits& limits, Sweep& sweep) {
  limits_ = limits;
  UpdateRoom();
  LimitStranding(sweep);
  Shrink(limits_.budget_bytes, sweep);
}

void Ledger::Reweigh(absl::FunctionRef<size_t(const Node&)> weigh,
                     Sweep& sweep) {
  ForEachNode([&](Node& node) {
    const size_t bytes = weigh(node);
    // Unsigned, so a loss wraps round to the right total.
    const size_t gain = bytes - node.bytes.exchange(bytes);
    bytes_.primitives += gain;
    for (const auto& [session, entries] : node.entries_by_session)
      session->bytes += gain;
    policy_.Resize(node.id, bytes);
  });
  for (const auto& [id, session] : sessions_)
    FitSession(*session, nullptr, sweep);
  Shrink(limits_.budget_bytes, sweep);
}

void Ledger::SetSessionBudget(SessionId id, size_t bytes, Sweep& sweep) {
  Session& session = SessionFor(id);
  session.budget_bytes = bytes;
  UpdateIdleness(session);
  ReadHitLogs();
  FitSession(session, nullptr, sweep);
}

}  // namespace primcache::store
