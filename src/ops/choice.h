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

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ops/builder.h"
#include "ops/staging.h"

namespace primcache::ops {

// One way to run an op.
struct Kernel {
  Staging staging;
  // oneDNN's name for it.
  std::string_view implementation;
};

struct Choice {
  // Empty if the op has nothing to write.
  dnnl::primitive_desc_base descriptor;
  std::vector<Builder::Bound> bound;
  // For each operand, what it is copied to, if it is.
  std::vector<std::optional<TensorDesc>> staged;
  // Whether any is copied on every call, as registered weights are not.
  bool copies = false;
  Staging staging = Staging::kNone;

  bool empty() const { return !descriptor; }

  std::string_view implementation() const;
  // What the kernel expects of an argument.
  dnnl::memory::desc DescOf(int argument_id) const;
};

using KernelTest = absl::FunctionRef<bool(const Kernel&)>;

inline bool NoKernel(const Kernel& /*kernel*/) { return false; }

// For a canonical signature. `math` stands in for MathMode::kDefault. A kernel
// that is `avoided`, or known to be wrong for the op, is passed over.
absl::StatusOr<Choice> Choose(const Signature& signature,
                              const dnnl::engine& engine, MathMode math,
                              KernelTest avoided = NoKernel);
// Fails unless oneDNN offers this kernel for the op.
absl::StatusOr<Choice> ChooseExactly(const Signature& signature,
                                     const dnnl::engine& engine, MathMode math,
                                     const Kernel& kernel);

// oneDNN's next kernel for the same op that shares no code with this one, or
// else the same again. This uses up `descriptor`, which must not be a copy
// taken from a primitive.
dnnl::primitive_desc_base UnrelatedKernel(
    const dnnl::primitive_desc_base& descriptor);

// Whether two kernels are the same but for the instruction set, or one wraps
// the other, as "jit_uni_ncsp:conv+brg_conv_fwd:avx512_core" does.
bool AreRelated(std::string_view a, std::string_view b);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_CHOICE_H_
