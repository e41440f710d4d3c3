#include "runtime/weights.h"

#include <utility>

#include "ops/native.h"
#include "plan/execution.h"
#include "runtime/cached.h"
#include "signature/errors.h"
#include "trace/recorder.h"

namespace primcache::runtime {
namespace {

std::atomic<SessionId> last_version{0};

struct PackedCopy : store::Value {
  // Held so that the layout keeps its ID for as long as the copy exists.
  std::shared_ptr<const ops::Packing> packing;
  // Of the copy, or of the caller's buffer where the kernel takes that.
  std::shared_ptr<const void> owner;
  const void* data = nullptr;
};

absl::StatusOr<store::Made> MakeCopy(
    const Version& version, const std::shared_ptr<const ops::Packing>& packing,
    Worker& worker) {
  auto copy = std::make_shared<PackedCopy>();
  copy->packing = packing;

  if (!packing->copies) {
    copy->owner = version.owner();
    copy->data = version.data();
    return store::Made{std::move(copy), 0};
  }
  const size_t bytes = packing->to.get_size();
  const bool traced = trace::Collecting();
  const int64_t start = trace::Now();
  {
    const ops::StreamCopySpan span("pack", worker.stream(), bytes);
    ASSIGN_OR_RETURN(copy->owner,
                     ops::Pack(*packing, version.data(), worker.stream()));
  }
  if (traced) {
    trace::Record({.category = trace::Category::kPack,
                   .start = start,
                   .duration = trace::Now() - start,
                   .session = this_thread.session,
                   .bytes = static_cast<int64_t>(bytes)},
                  [&] {
                    return trace::Label{
                        "pack weights",
                        absl::StrCat(ops::Text(packing->from), " to ",
                                     ops::Text(packing->to)),
                        "reorder", worker.stream().engine()->name()};
                  });
  }
  copy->data = copy->owner.get();
  return store::Made{std::move(copy), bytes};
}

}  // namespace

Version::Version(const void* data, std::shared_ptr<const void> owner)
    : id_(++last_version), data_(data), owner_(std::move(owner)) {}

Version::~Version() {
  for (const std::weak_ptr<Runtime>& user : users_) {
    if (const auto runtime = user.lock()) runtime->weights().DropSession(id_);
  }
}

void Version::AddUser(Runtime& runtime) {
  const std::weak_ptr<Runtime> added = runtime.weak_from_this();
  const process::Lock lock(mutex_);
  std::erase_if(users_, [&](const std::weak_ptr<Runtime>& user) {
    return user.expired() ||
           (!user.owner_before(added) && !added.owner_before(user));
  });
  users_.push_back(added);
}

std::shared_ptr<Version> Registration::current() const {
  const process::Lock lock(mutex_);
  return current_;
}

void Registration::Replace(std::shared_ptr<Version> version) {
  // The old version is destroyed with the argument, outside the lock.
  const process::Lock lock(mutex_);
  current_.swap(version);
  current_id_ = current_->id();
}

absl::StatusOr<std::shared_ptr<store::Slot>> Pack(
    Runtime& runtime, Worker& worker, const Registration& registration,
    const std::shared_ptr<const ops::Packing>& packing) {
  // While this is held the version's session cannot be dropped, so no copy is
  // cached after that.
  const std::shared_ptr<Version> version = registration.current();
  version->AddUser(runtime);
  const PackedKey key(version->id(), packing->id);
  if (const auto* slot = worker.weights_table().Find(View(key))) return *slot;
  ASSIGN_OR_RETURN(store::Resolved resolved,
                   runtime.weights().Resolve(
                       worker.weights_table(),
                       {View(key),
                        View(key),
                        packing->copies ? OpKind::kReorder : OpKind::kCustom,
                        {.session = version->id(), .thread = worker.thread()}},
                       [&] {
                         return device::Guard([&] {
                           return MakeCopy(*version, packing, worker);
                         });
                       },
                       [](const store::Value& value) {
                         auto slot = std::make_shared<PackedSlot>();
                         slot->data =
                             static_cast<const PackedCopy&>(value).data;
                         return slot;
                       }));
  return std::move(resolved.slot);
}

}  // namespace primcache::runtime
