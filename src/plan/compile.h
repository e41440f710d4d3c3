// Plans of one oneDNN primitive. A Team of the target's size must be in force.
// These throw on failure.

#ifndef PRIMCACHE_PLAN_COMPILE_H_
#define PRIMCACHE_PLAN_COMPILE_H_

#include "ops/choice.h"
#include "plan/plan.h"

namespace primcache::plan {

// One loop, with the kernel that was chosen for a canonical signature and the
// copies around it.
Plan Assemble(const Signature& signature, const Target& target,
              const ops::Choice& choice);

// A copy from operand 0 to operand 1.
Plan CompileCopy(const dnnl::memory::desc& from, const dnnl::memory::desc& to,
                 const Target& target);

// One step with no arguments yet, for a descriptor that the caller made, and
// perhaps `compiled` too.
Plan CompileCustom(const dnnl::primitive_desc_base& descriptor,
                   const Target& target, const dnnl::primitive& compiled = {});

}  // namespace primcache::plan

#endif  // PRIMCACHE_PLAN_COMPILE_H_
