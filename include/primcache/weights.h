// Registered weights. An op that is given these in place of a weights tensor
// runs on a copy in the layout that its kernel likes best. The copy is made
// once for each layout, and shared by all threads, shapes and sessions.
//
// Copies of a handle share one registration. It is thread-safe, Update()
// included, and works with any context.

#ifndef PRIMCACHE_WEIGHTS_H_
#define PRIMCACHE_WEIGHTS_H_

#include <memory>

#include "absl/status/status.h"
#include "primcache/tensor.h"

namespace primcache {
#pragma GCC visibility push(default)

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

  // There is no move, which would leave a view of a registration behind.
  Weights(const Weights&) = default;
  Weights& operator=(const Weights&) = default;

  // Calls that start after this use `values`, and the old copies are freed.
  // Call it after changing the buffer in place, too. The type, dims and layout
  // must be those registered.
  absl::Status Update(const ConstTensor& values,
                      std::shared_ptr<const void> owner = nullptr) const;

 private:
  std::shared_ptr<runtime::Registration> registration_;
};

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_WEIGHTS_H_
