#include "primcache/weights.h"

#include <algorithm>
#include <utility>

#include "process/heap.h"
#include "runtime/weights.h"
#include "signature/errors.h"

namespace primcache {

Weights::Weights(const ConstTensor& values, std::shared_ptr<const void> owner)
    : ConstTensor(values) {
  if (buffer_.registration != nullptr) {
    registration_ = std::const_pointer_cast<runtime::Registration>(
        buffer_.registration->shared_from_this());
    return;
  }
  registration_ = std::make_shared<runtime::Registration>();
  registration_->Replace(values.data(), std::move(owner));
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
        registration_->Replace(values.data(), std::move(owner));
        return absl::OkStatus();
      }));
}

}  // namespace primcache
