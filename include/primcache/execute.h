// Runs an op that is given as a signature, or reports how it would run.
// Thread-safe.

#ifndef PRIMCACHE_EXECUTE_H_
#define PRIMCACHE_EXECUTE_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/context.h"
#include "primcache/signature.h"

namespace primcache {
#pragma GCC visibility push(default)

// Runs the op as its typed call in ops.h would, and shares entries with that
// call. Give one buffer for each operand, in the signature's order. The op
// writes to the buffers of its outputs. For a registered operand, pass
// Weights::buffer().
absl::Status Execute(Context& context, const Signature& signature,
                     std::span<const Buffer> buffers);

struct Description {
  // The signature with its defaults filled in, and with each Layout::Any()
  // replaced by the layout that the kernel prefers. Operands keep their order.
  // A layout stays Any if Layout cannot express oneDNN's choice.
  Signature signature;
  // oneDNN's name for the kernel, such as "brg_matmul:avx2".
  std::string implementation;
  // Whether the kernel is a reference kernel, which can be 1,000 times slower.
  bool reference = false;
  // Whether each call must stage a tensor, that is, copy it to or from a layout
  // that the kernel accepts.
  bool copies = false;
  // The fields above are for the op's own primitive. Unless Options::shapes is
  // kExact, either `pieces` lists the shared primitives that the op starts on,
  // if it needs any, or `why_not_shared` says why it cannot.
  std::vector<Signature> pieces = {};
  std::string why_not_shared = {};
  // The way in which a first call would run, such as "direct" or "row_blocks".
  // docs/architecture.md lists them.
  std::string strategy = {};
  // The type in which that call multiplies floats: kBf16 or kF32. It is kF32
  // under MathMode::kBf16 if the CPU lacks the instructions.
  DataType multiplies_in = DataType::kF32;
};

// The dims that an op's dst must have, which the signature need not list. It
// fails for a reduction and a resampling, whose dims are the caller's choice.
absl::StatusOr<Dims> ResultDims(const Signature& signature);

// Checks `signature` and chooses its kernel, without compiling or caching it.
absl::StatusOr<Description> Describe(Context& context,
                                     const Signature& signature);

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_EXECUTE_H_
