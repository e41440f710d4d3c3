// Registered weights. An op that is given these in place of a weights tensor
// runs on a copy in the layout that its kernel likes best. The copy is made
// once for each layout, and shared by all threads, shapes and sessions.
//
// Copies of a handle share one registration, which works with any context. It
// is thread-safe, Update() included, but assigning to a handle is not, as with
// a shared_ptr.

#ifndef PRIMCACHE_WEIGHTS_H_
#define PRIMCACHE_WEIGHTS_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "primcache/tensor.h"

namespace primcache {
#pragma GCC visibility push(default)

namespace internal {
// A container that is gone by the end of the statement.
struct TemporaryThatWeightsWouldOutlive {
  template <Elements Range, typename Sizes = std::initializer_list<int64_t>>
    requires(!std::is_reference_v<Range> &&
             (requires { typename Range::allocator_type; } ||
              requires { std::tuple_size<std::remove_cv_t<Range>>::value; }))
  TemporaryThatWeightsWouldOutlive(Range&&, const Sizes&, const Layout& = {});
};
}  // namespace internal

// As a ConstTensor it is a view, for an op's argument, and lasts as long as a
// handle does. Its data() stays that of the first values: do not read it.
class Weights : public ConstTensor {
 public:
  // No weights. Assigning this to the last handle frees every packed copy.
  Weights() = default;

  // The values are not copied, and are read again whenever a new layout is
  // needed. So the buffer must stay as it is until the last handle goes, or
  // until Update() has replaced it and the calls that began before then have
  // returned and, in a StreamScope, been waited for. `owner`, if given, is kept
  // for as long as that takes.
  explicit Weights(const ConstTensor& values,
                   std::shared_ptr<const void> owner = nullptr);
  explicit Weights(internal::TemporaryThatWeightsWouldOutlive,
                   std::shared_ptr<const void> = nullptr) = delete;

  // There is no move, which would leave a view of a registration behind.
  Weights(const Weights&) = default;
  Weights& operator=(const Weights&) = default;

  // Calls that start after this use `values`, and the old copies are freed.
  // Call it after changing the buffer in place, too. The type, dims and layout
  // must be those registered.
  absl::Status Update(const ConstTensor& values,
                      std::shared_ptr<const void> owner = nullptr) const;
  absl::Status Update(internal::TemporaryThatWeightsWouldOutlive,
                      std::shared_ptr<const void> = nullptr) const = delete;

 private:
  std::shared_ptr<runtime::Registration> registration_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_WEIGHTS_H_
