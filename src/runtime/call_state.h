// The state of one call: the thread's worker, its thread count and its session,
// which complete a key.

#ifndef PRIMCACHE_RUNTIME_CALL_STATE_H_
#define PRIMCACHE_RUNTIME_CALL_STATE_H_

#include <string>

#include "device/team.h"
#include "ops/native.h"
#include "runtime/cached.h"

namespace primcache::runtime {

class CallState {
 public:
  [[gnu::always_inline]] explicit CallState(Runtime& runtime)
      : runtime_(runtime), lease_(runtime) {}
  [[gnu::always_inline]] ~CallState() = default;

  Runtime& runtime() const { return runtime_; }
  Worker& worker() const { return lease_.worker(); }

  [[gnu::always_inline]] TargetBits bits() const {
    return {worker().engine_id(), team_.size(), math_};
  }
  plan::Target target() const {
    return {worker().stream().engine(), team_.size(), math_};
  }
  // Ends a typed op's key for the front table.
  [[gnu::always_inline]] void Complete(auto& key) const {
    bits().AddTo(key);
    AddSession(key, this_thread.session,
               [] { return this_thread.input_shape(); });
  }
  UntypedKey::Sort primitive_sort() const {
    return runtime_.inspector().compares_custom()
               ? UntypedKey::Sort::kComparedPrimitive
               : UntypedKey::Sort::kPrimitive;
  }

  // `shape` gets a copy of the input shape, which a factory may change.
  store::Scope scope(std::string& shape) const {
    shape = this_thread.input_shape();
    return {this_thread.session, worker().thread(), shape,
            this_thread.shape_capacity};
  }

 private:
  Runtime& runtime_;
  const Lease lease_;
  const device::Team team_{lease_.worker().pool()};
  const MathMode math_ = ops::DefaultMathMode(runtime_.settings().math);
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_CALL_STATE_H_
