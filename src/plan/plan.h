// A compiled op: its primitives and what each of their arguments points at.
// Immutable, so threads share it. What a run writes is in an Execution.

#ifndef PRIMCACHE_PLAN_PLAN_H_
#define PRIMCACHE_PLAN_PLAN_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "device/engine.h"
#include "plan/choice.h"
#include "plan/packing.h"
#include "primcache/signature.h"
#include "signature/entry_key.h"

namespace primcache::ops {

// What a primitive is compiled for, besides its signature.
struct Target {
  TargetBits bits() const { return {engine->id(), threads, math}; }

  std::shared_ptr<const device::Engine> engine;
  int threads = 1;
  MathMode math = MathMode::kStrict;
};

struct SharedPlan;

// What a step of our own code gets. It runs on the calling thread's Team.
struct HostCall {
  template <typename T = std::byte>
  T* at(size_t operand) const {
    return static_cast<T*>(operands[operand]);
  }

  std::span<void* const> operands;
  std::byte* scratchpad;
  ThreadPool* pool;
};
using HostCode = std::function<absl::Status(const HostCall&)>;

// Work for which oneDNN has no primitive that serves every size.
struct HostStep {
  // What statistics and traces show in place of a kernel's name.
  std::string_view name;
  HostCode code;
  size_t scratchpad_bytes = 0;
};

struct Plan {
  struct Memory {
    enum class Source { kOperand, kPacked, kScratchpad, kZeros };
    dnnl::memory::desc desc;
    Source source = Source::kOperand;
    int operand = 0;
    // In bytes, into the operand or the scratchpad.
    size_t offset = 0;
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
    // In place of the primitive.
    HostCode host = {};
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
  // Whether it calls code that is the process's and not the primitive's, as
  // oneDNN's GEMM, its 16-bit conversions and its AMX set-up are.
  bool shares_kernels = false;
  // If it is set, there are no steps, and the op runs on these pieces.
  std::shared_ptr<const SharedPlan> shared;
  // Whether it is one of those.
  bool is_piece = false;
  // Its form and kernel, and the time that their trials took.
  std::string form;
  std::chrono::nanoseconds trial_time{0};
  // For learning its size: that of its src and dst, and the memory that
  // compiling it made resident.
  size_t tensor_bytes = 0;
  size_t faulted_bytes = 0;

  // Fails once exit() or fork() has taken away what it needs.
  absl::Status CheckRunnable() const;
  // Whether making it compiled anything.
  bool HasPrimitives() const;
  // Whether it may round to 16 bits or to tf32.
  bool IsCoarse() const;
};

// Compiles the kernel that was chosen for a canonical signature, and the copies
// around it. A Team of the target's size must be in force. Throws on failure.
Plan Assemble(const Signature& signature, const Target& target,
              const Choice& choice);

// A copy from operand 0 to operand 1. Throws on failure.
Plan CompileCopy(const dnnl::memory::desc& from, const dnnl::memory::desc& to,
                 const Target& target);

// `step` on that many operands. It is unimplemented unless the device is a CPU.
absl::StatusOr<Plan> PlanHostStep(const HostStep& step, size_t operands,
                                  const Target& target);

// One step with no arguments yet, for a descriptor that the caller made.
Plan CompileCustom(const dnnl::primitive_desc_base& descriptor,
                   const Target& target);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_PLAN_H_
