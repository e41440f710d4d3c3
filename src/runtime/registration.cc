#include "runtime/registration.h"

#include <cstring>
#include <utility>

#include "device/guard.h"
#include "ops/native.h"
#include "plan/execution.h"
#include "signature/errors.h"
#include "signature/layout.h"

namespace primcache::runtime {
namespace {

std::atomic<SessionId> last_version{0};

absl::StatusOr<Bytes> Unpack(const ops::Packing& packing, const Bytes& packed,
                             device::Stream& stream) {
  return ops::Pack(
      {.from = ops::Native(*ops::ElementsOf(packing.to)), .to = packing.from},
      packed.get(), stream);
}

bool CanUnpack(const ops::Packing& packing, const Bytes& packed,
               const Bytes& values, device::Stream& stream) {
  const std::optional<TensorDesc> from = ops::FromNative(packing.from);
  const std::optional<TensorDesc> to = ops::ElementsOf(packing.to);
  if (!from || !to || from->type != to->type || OverlapsItself(*from))
    return false;
  if (BitWidth(to->type) >= 8 && ops::Native(*to) == packing.to) return true;
  // oneDNN may have halved these, or may have no way back for them.
  if (stream.asynchronous() || from->layout.kind() == Layout::Kind::kStrided)
    return false;
  const absl::StatusOr<Bytes> again =
      device::Guard([&] { return Unpack(packing, packed, stream); });
  return again.ok() &&
         std::memcmp(again->get(), values.get(), SpanBytes(*from)) == 0;
}

}  // namespace

Version::Version(Bytes values)
    : id_(++last_version), held_{std::move(values)} {}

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

Version::Held Version::held() const {
  const process::Lock lock(mutex_);
  return held_;
}

absl::StatusOr<Version::Source> Version::Values() const {
  const Held now = held();
  if (now.packing == nullptr) return Source{now.bytes};
  const std::shared_ptr<device::Stream> stream =
      device::Stream::Make(now.engine);
  ASSIGN_OR_RETURN(Bytes values, Unpack(*now.packing, now.bytes, *stream));
  return Source{std::move(values), /*unpacked=*/true};
}

bool Version::Keep(const Bytes& packed,
                   std::shared_ptr<const ops::Packing> packing,
                   device::Stream& stream) {
  // This also has the owner destroyed outside the lock.
  const Held before = held();
  if (before.packing != nullptr ||
      !CanUnpack(*packing, packed, before.bytes, stream))
    return false;
  const process::Lock lock(mutex_);
  if (held_.packing != nullptr) return false;
  held_ = {packed, std::move(packing), stream.engine()};
  return true;
}

Bytes Version::KeptAs(const ops::Packing& packing) const {
  const process::Lock lock(mutex_);
  return held_.packing.get() == &packing ? held_.bytes : nullptr;
}

std::shared_ptr<Version> Registration::current() const {
  const process::Lock lock(mutex_);
  return current_;
}

void Registration::Replace(const void* data, Bytes owner) {
  // The old version is destroyed with this, outside the lock.
  auto version = std::make_shared<Version>(Bytes(std::move(owner), data));
  const process::Lock lock(mutex_);
  current_.swap(version);
  current_id_ = current_->id();
}

}  // namespace primcache::runtime
