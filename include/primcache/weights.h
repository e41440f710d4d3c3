// Registered weights. If you pass a Weights in place of a weights tensor, the
// op runs on a packed copy, in the layout that its kernel prefers. The copy is
// made once for each layout, and is shared by all threads, shapes and sessions.
//
// Copies of a Weights handle share one registration, which works with any
// context. Using the registration is thread-safe, including Update(). As with a
// shared_ptr, assigning to a handle is not.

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
// Matches a temporary container, so that Weights can refuse at compile time a
// buffer that would be destroyed at the end of the statement.
struct TemporaryThatWeightsWouldOutlive {
  template <Elements Range, typename Sizes = std::initializer_list<int64_t>>
    requires(!std::is_reference_v<Range> &&
             (requires { typename Range::allocator_type; } ||
              requires { std::tuple_size<std::remove_cv_t<Range>>::value; }))
  TemporaryThatWeightsWouldOutlive(Range&&, const Sizes&, const Layout& = {});
};
}  // namespace internal

// A Weights converts to a ConstTensor so that it can be an op's argument. That
// ConstTensor is only a view, and is valid while some handle to the
// registration exists. Do not read data(): it points at the original values
// even after Update().
class Weights : public ConstTensor {
 public:
  // An empty handle. Assigning it to the last handle of a registration frees
  // all of that registration's packed copies.
  Weights() = default;

  // Registers `values` without copying them. primcache reads them again
  // whenever it needs a new layout, so the buffer must stay valid and unchanged
  // until the last handle is destroyed or Update() replaces the buffer. After
  // Update(), the old buffer is still needed until earlier calls have returned
  // and, in a StreamScope, have been waited for. If you give an `owner`,
  // primcache holds it for as long as it needs the buffer.
  explicit Weights(const ConstTensor& values,
                   std::shared_ptr<const void> owner = nullptr);
  explicit Weights(internal::TemporaryThatWeightsWouldOutlive,
                   std::shared_ptr<const void> = nullptr) = delete;

  // As the constructor, but primcache lets go of `owner` once it has packed the
  // values, so that the weights are held once. That packed copy stays for as
  // long as the registration does, and any other layout is made from it. The
  // values stay instead where a kernel reads them as they are, or where its
  // layout cannot give them back. Values from Update() are handed over too.
  static Weights HandOver(const ConstTensor& values,
                          std::shared_ptr<const void> owner);
  static Weights HandOver(internal::TemporaryThatWeightsWouldOutlive,
                          std::shared_ptr<const void>) = delete;

  // Moving copies instead. A real move would leave the source pointing at a
  // registration that it no longer keeps alive.
  Weights(const Weights&) = default;
  Weights& operator=(const Weights&) = default;

  // Makes later calls use `values`, and frees the old packed copies. Also call
  // this after changing the registered buffer in place. The type, dims and
  // layout must be the same as those that were registered.
  absl::Status Update(const ConstTensor& values,
                      std::shared_ptr<const void> owner = nullptr) const;
  absl::Status Update(internal::TemporaryThatWeightsWouldOutlive,
                      std::shared_ptr<const void> = nullptr) const = delete;

  // Copies the current values to `values`, which is described as they were, and
  // is in host memory. Weights that were handed over are unpacked, and are
  // rounded if the copy that was kept is narrower.
  absl::Status Read(const Tensor& values) const;

  // If `dynamic_int8` has left these weights in float: the error that it would
  // have made, as a share of the spread of a row's results. Otherwise 0.
  double Int8Error() const;

 private:
  std::shared_ptr<internal::Registration> registration_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_WEIGHTS_H_
