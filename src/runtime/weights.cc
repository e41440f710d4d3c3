#include "runtime/weights.h"

#include <algorithm>
#include <utility>

#include "ops/native.h"
#include "primcache/signature.h"
#include "primcache/weights.h"
#include "runtime/observe.h"
#include "runtime/runtime.h"
#include "signature/errors.h"
#include "signature/layout.h"
#include "trace/recorder.h"

namespace primcache {
namespace runtime {
namespace {

std::atomic<SessionId> last_version{0};

struct PackedCopy : store::Value {
  // Held so that the layout keeps its ID for as long as the copy exists.
  std::shared_ptr<const ops::Packing> packing;
  // Of the copy, or of the caller's buffer where the kernel takes that.
  std::shared_ptr<const void> owner;
  const void* data = nullptr;
};

class PackedKey {
 public:
  PackedKey(SessionId version, const ops::Packing& packing)
      : words_{static_cast<uint64_t>(version), packing.id} {}
  store::KeyView view() const {
    const uint64_t hash = (words_[0] << 24 ^ words_[1]) * 0x9e3779b97f4a7c15;
    return {words_, hash ^ hash >> 32};
  }

 private:
  uint64_t words_[2];
};

absl::StatusOr<store::Made> Pack(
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
    const StreamCopySpan span("pack", worker.stream(), bytes);
    ASSIGN_OR_RETURN(copy->owner,
                     ops::Pack(*packing, version.data(), worker.stream()));
  }
  if (traced) {
    trace::Record({.category = trace::Category::kPack,
                   .start = start,
                   .duration = trace::Now() - start,
                   .session = get_cur_session_id(),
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

[[gnu::noinline]] absl::StatusOr<store::Resolved> FindOrPack(
    Runtime& runtime, Worker& worker, const Registration& registration,
    const std::shared_ptr<const ops::Packing>& packing) {
  // While this is held the version's session cannot be dropped, so no copy is
  // cached after that.
  const std::shared_ptr<Version> version = registration.current();
  version->AddUser(runtime);
  const PackedKey key(version->id(), *packing);
  const std::lock_guard hold(worker.weights_table());
  // An update since the caller's look-up can lead to a slot that exists.
  if (const auto* slot = worker.weights_table().Find(key.view()))
    return store::Resolved{*slot};
  return runtime.weights().Resolve(
      worker.weights_table(),
      {key.view(),
       key.view(),
       packing->copies ? OpKind::kReorder : OpKind::kCustom,
       {.session = version->id(), .thread = worker.thread()}},
      [&] {
        return device::Guard([&] { return Pack(*version, packing, worker); });
      },
      [](const store::Value& value) {
        auto slot = std::make_shared<PackedSlot>();
        slot->data = static_cast<const PackedCopy&>(value).data;
        return slot;
      });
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
  const std::lock_guard lock(mutex_);
  std::erase_if(users_, [&](const std::weak_ptr<Runtime>& user) {
    return user.expired() ||
           (!user.owner_before(added) && !added.owner_before(user));
  });
  users_.push_back(added);
}

std::shared_ptr<Version> Registration::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void Registration::Replace(std::shared_ptr<Version> version) {
  // The old version is destroyed with the argument, outside the lock.
  const std::lock_guard lock(mutex_);
  current_.swap(version);
  current_id_ = current_->id();
}

bool Supplies(const Weights& weights, const TensorDesc& operand) {
  // An op may add dims of size 1, or split one into groups.
  const TensorDesc& given = weights.desc();
  const absl::StatusOr<size_t> bytes = ByteSize(given);
  if (weights.buffer().registration == nullptr || weights.data() == nullptr ||
      !bytes.ok() || weights.bytes() < *bytes)
    return false;
  return given.type == operand.type && *bytes == SpanBytes(operand) &&
         ElementCount(given.dims) == ElementCount(operand.dims) &&
         given.dims[given.dims.size() - 1] ==
             operand.dims[operand.dims.size() - 1];
}

absl::StatusOr<std::shared_ptr<const PackedSlot>> Packed(
    Runtime& runtime, Worker& worker, const Registration& registration,
    const std::shared_ptr<const ops::Packing>& packing) {
  {
    store::FrontTable& table = worker.weights_table();
    const std::lock_guard hold(table);
    if (const auto* slot =
            table.Find(PackedKey(registration.current_id(), *packing).view())) {
      runtime.weights().CountHit(table, **slot);
      return std::static_pointer_cast<const PackedSlot>(*slot);
    }
  }
  ASSIGN_OR_RETURN(const store::Resolved resolved,
                   FindOrPack(runtime, worker, registration, packing));
  return std::static_pointer_cast<const PackedSlot>(resolved.slot);
}

}  // namespace runtime

Weights::Weights(const ConstTensor& values, std::shared_ptr<const void> owner)
    : ConstTensor(values) {
  if (buffer_.registration != nullptr) {
    registration_ = std::const_pointer_cast<runtime::Registration>(
        buffer_.registration->shared_from_this());
    return;
  }
  registration_ = std::make_shared<runtime::Registration>();
  registration_->Replace(
      std::make_shared<runtime::Version>(values.data(), std::move(owner)));
  // An update may bring a buffer that is only just large enough.
  buffer_.bytes = std::min(buffer_.bytes, ByteSize(desc()).value_or(0));
  buffer_.registration = registration_.get();
}

absl::Status Weights::Update(const ConstTensor& values,
                             std::shared_ptr<const void> owner) const {
  return About(
      "updating weights", device::Guard([&] {
        if (registration_ == nullptr) return Invalid("none are registered");
        if (values.buffer().registration != nullptr)
          return Invalid("pass the values, not a registration");
        if (values.desc() != desc()) {
          return Invalid("they are ", ToString(desc()),
                         " but the new values are ", ToString(values.desc()));
        }
        ASSIGN_OR_RETURN(const size_t needed, ByteSize(desc()));
        const auto alignment =
            static_cast<uintptr_t>(std::max(BitWidth(desc().type) / 8, 1));
        if (needed > 0 &&
            (values.data() == nullptr ||
             reinterpret_cast<uintptr_t>(values.data()) % alignment != 0)) {
          return Invalid("the buffer is null or not aligned to its elements");
        }
        if (values.bytes() < needed) {
          return Invalid("the buffer has ", values.bytes(), " bytes but needs ",
                         needed);
        }
        registration_->Replace(std::make_shared<runtime::Version>(
            values.data(), std::move(owner)));
        return absl::OkStatus();
      }));
}

}  // namespace primcache
