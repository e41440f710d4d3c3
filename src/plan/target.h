// What a plan is made for, besides its signature.

#ifndef PRIMCACHE_PLAN_TARGET_H_
#define PRIMCACHE_PLAN_TARGET_H_

#include <memory>

#include "device/engine.h"
#include "signature/entry_key.h"

namespace primcache::plan {

struct Target {
  friend bool operator==(const Target&, const Target&) = default;

  TargetBits bits() const { return {engine->id(), threads, math}; }
  // Whether our own loops can reach its memory.
  bool is_cpu() const { return engine->kind() == DeviceKind::kCpu; }
  MathMode MathOf(const Signature& op) const {
    return op.math == MathMode::kDefault ? math : op.math;
  }

  std::shared_ptr<const device::Engine> engine;
  int threads = 1;
  // kDefault is f32 too, but nobody has asked for it to be strict.
  MathMode math = MathMode::kDefault;
};

}  // namespace primcache::plan

#endif  // PRIMCACHE_PLAN_TARGET_H_
