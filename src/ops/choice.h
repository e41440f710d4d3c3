// Chooses the oneDNN kernel for a signature.
//
// The kernel works on the caller's buffers wherever oneDNN can. Where it has no
// kernel for their layouts, or a compute-bound op would get only the reference
// kernel, some operands are staged: copied to or from a layout that it has.

#ifndef PRIMCACHE_OPS_CHOICE_H_
#define PRIMCACHE_OPS_CHOICE_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ops/builder.h"

namespace primcache::ops {

struct Choice {
  // Empty if the op has nothing to write.
  dnnl::primitive_desc_base descriptor;
  std::vector<Builder::Bound> bound;
  // For each operand, what it is copied to, if it is.
  std::vector<std::optional<TensorDesc>> staged;
  // Whether any is copied on every call, as registered weights are not.
  bool copies = false;

  bool empty() const { return !descriptor; }

  std::string_view implementation() const;
  // What the kernel expects of an argument.
  dnnl::memory::desc DescOf(int argument_id) const;
};

// For a canonical signature. `math` stands in for MathMode::kDefault.
absl::StatusOr<Choice> Choose(const Signature& signature,
                              const dnnl::engine& engine, MathMode math);

// oneDNN's next kernel for the same op, or else the same again. This uses up
// `descriptor`, which must not be a copy taken from a primitive.
dnnl::primitive_desc_base NextKernel(
    const dnnl::primitive_desc_base& descriptor, bool allow_reference);
// The same for a choice. A large compute-bound op never gets a reference
// kernel.
void TakeNextKernel(const Signature& signature, Choice& choice);

bool IsReference(std::string_view implementation);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_CHOICE_H_
