// A compiled op: its primitives and what each of their arguments points at.
// Immutable, so threads share it. What an execution writes is in a Binding.

#ifndef PRIMCACHE_OPS_PLAN_H_
#define PRIMCACHE_OPS_PLAN_H_

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "device/engine.h"
#include "ops/packing.h"
#include "primcache/signature.h"

namespace primcache::ops {

// What a primitive is compiled for, besides its signature.
struct Target {
  std::shared_ptr<const device::Engine> engine;
  int threads = 1;
  MathMode math = MathMode::kStrict;
};

struct Plan {
  struct Memory {
    enum class Source { kOperand, kPacked, kScratchpad, kZeros };
    dnnl::memory::desc desc;
    Source source = Source::kOperand;
    int operand = 0;
    size_t offset = 0;  // Into the scratchpad.
    dnnl::memory zeros = {};
    std::shared_ptr<const Packing> packing = {};
    // It has the same bytes as the one before, in another shape.
    bool views_previous = false;
  };

  struct Step {
    dnnl::primitive primitive;
    // An argument's DNNL_ARG_* value, and its index in `memories`.
    std::vector<std::pair<int, int>> arguments = {};
    size_t scratchpad_bytes = 0;
    size_t footprint = 0;
    // For a step that stages an operand.
    size_t copied_bytes = 0;
  };

  Target target;
  // Of a caller-made primitive, only the kind.
  Signature signature;
  // Of a caller-made primitive only: its key, and another kernel for the same
  // op if it is to be compared.
  std::string key;
  dnnl::primitive_desc_base reference;
  std::string implementation;
  std::vector<Memory> memories;
  // Usually one. None for an empty op; more where operands are staged.
  std::vector<Step> steps;
  // The steps' own scratchpad, and then the staged operands.
  size_t scratchpad_bytes = 0;
  // An estimate of the memory that all this keeps resident.
  size_t bytes = 0;
  // Whether it calls oneDNN's GEMM, whose code is the process's and not the
  // primitive's.
  bool shares_kernels = false;
};

// For a canonical signature, with a Team of the target's size in force. It
// takes another kernel than the `avoided` one, unless that would be far too
// slow.
absl::StatusOr<Plan> Compile(const Signature& signature, const Target& target,
                             std::string_view avoided = {});

// One step with no arguments yet, for a descriptor that the caller made.
Plan CompileCustom(const dnnl::primitive_desc_base& descriptor,
                   const Target& target);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_PLAN_H_
