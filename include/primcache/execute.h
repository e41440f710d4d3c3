// Ops given as data: run a signature, or ask how it would be run.
// Thread-safe.

#ifndef PRIMCACHE_EXECUTE_H_
#define PRIMCACHE_EXECUTE_H_

#include <cstddef>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "primcache/context.h"
#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

// As the typed call for the same op, with which it shares entries. There is a
// buffer for each operand, in their order, and outputs' are written; a
// registered one takes Weights::buffer().
absl::Status Execute(Context& context, const Signature& signature,
                     std::span<const Buffer> buffers);

struct Description {
  // With its defaults filled in and each Layout::Any() resolved. Operands keep
  // their order. A layout that only oneDNN can express stays Any.
  Signature signature;
  // oneDNN's name for the kernel, such as "brg_matmul:avx2".
  std::string implementation;
  // Whether that is a reference kernel, which can be 1,000 times slower.
  bool reference = false;
  // Whether each call must copy a tensor to a layout that the kernel takes.
  bool copies = false;
};

// Checks `signature` and chooses its kernel, without compiling or caching it.
absl::StatusOr<Description> Describe(Context& context,
                                     const Signature& signature);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_EXECUTE_H_
