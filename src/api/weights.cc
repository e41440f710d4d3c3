#include "primcache/weights.h"

#include <algorithm>
#include <utility>

#include "device/guard.h"
#include "process/heap.h"
#include "runtime/weights.h"
#include "signature/errors.h"
#include "verify/seeded.h"

namespace primcache {
namespace {

// An owner's destructor may wait for a lock of the host's, such as Python's,
// that a thread holds while it forks. So it runs where fork() does not wait.
std::shared_ptr<const void> ReleasedOutsideSections(
    std::shared_ptr<const void> owner) {
  if (owner.use_count() == 0) return nullptr;
  auto* const held = new std::shared_ptr<const void>(std::move(owner));
  return {held, [held](const void*) {
            process::LongSection::Afterwards([held] { delete held; });
          }};
}

}  // namespace

Weights::Weights(const ConstTensor& values, std::shared_ptr<const void> owner)
    : ConstTensor(values) {
  if (buffer_.registration != nullptr) {
    registration_ = std::const_pointer_cast<internal::Registration>(
        buffer_.registration->shared_from_this());
    return;
  }
  registration_ = std::make_shared<internal::Registration>();
  registration_->Replace(values.data(),
                         ReleasedOutsideSections(std::move(owner)));
  // An update may bring a buffer that is only just large enough.
  buffer_.bytes = std::min(buffer_.bytes, ByteSize(desc()).value_or(0));
  buffer_.registration = registration_.get();
}

Weights Weights::HandOver(const ConstTensor& values,
                          std::shared_ptr<const void> owner) {
  Weights weights(
      values, process::CountUntilReleased(std::move(owner),
                                          ByteSize(values.desc()).value_or(0)));
  weights.registration_->handed_over = true;
  return weights;
}

absl::Status Weights::Read(const Tensor& values) const {
  return About("reading weights", device::Guard([&]() -> absl::Status {
                 if (registration_ == nullptr)
                   return Invalid("none are registered");
                 ASSIGN_OR_RETURN(const size_t needed, ByteSize(desc()));
                 if (values.desc() != desc() || values.bytes() < needed ||
                     (needed > 0 && values.data() == nullptr))
                   return Invalid("they need room for ", ToString(desc()));
                 const process::LongSection section;
                 ASSIGN_OR_RETURN(const weights::Version::Source source,
                                  registration_->current()->Values());
                 if (needed > 0)
                   verify::CopyElements(
                       desc(),
                       static_cast<const std::byte*>(source.values.get()),
                       static_cast<std::byte*>(values.data()));
                 return absl::OkStatus();
               }));
}

double Weights::Int8Error() const {
  return registration_ != nullptr
             ? registration_->KnownAnswer(plan::Alternative::kHarmed)
             : 0;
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
        registration_->Replace(values.data(),
                               ReleasedOutsideSections(std::move(owner)));
        return absl::OkStatus();
      }));
}

}  // namespace primcache
