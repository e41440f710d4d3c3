// Where a call is being made: its worker, its threads and its session. These
// complete a key.

#ifndef PRIMCACHE_RUNTIME_SITE_H_
#define PRIMCACHE_RUNTIME_SITE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "device/team.h"
#include "ops/native.h"
#include "plan/plan.h"
#include "runtime/runtime.h"
#include "signature/key.h"

namespace primcache::runtime {

// All that the runtime keeps in its store.
struct Cached : store::Value {
  // Set for blobs only.
  struct Label {
    SessionId session;
    std::string shape;
    const void* owner;
  };
  std::optional<Label> label;
};

struct CachedPlan : Cached {
  static const ops::Plan& Of(const store::Value& value) {
    return static_cast<const CachedPlan&>(value).plan;
  }
  // Null for a blob that is no primitive.
  static const ops::Plan* In(const store::Node& node) {
    const auto* cached = dynamic_cast<const CachedPlan*>(node.value.get());
    return cached != nullptr ? &cached->plan : nullptr;
  }
  static store::Made Make(ops::Plan plan, Runtime& runtime,
                          std::optional<Label> label = {}) {
    auto cached = std::make_shared<CachedPlan>();
    cached->label = std::move(label);
    cached->plan = std::move(plan);
    const ops::SizeLearner::Weight weight = runtime.sizes().Weigh(
        {cached, &cached->plan}, runtime.store().budget_bytes());
    cached->ratio = weight.ratio;
    const size_t bytes =
        weight.bytes * runtime.settings().estimate_percent / 100;
    // The descriptor that a primitive is made from is as large as itself.
    return {cached, bytes, bytes, true, cached->plan.trial_time};
  }

  std::shared_ptr<const ops::SizeRatio> ratio;
  ops::Plan plan;
};

inline store::KeyView View(const Key& key) { return {key.words(), key.Hash()}; }

// What else a primitive depends on. In a typed op's key it is the last word.
struct TargetBits {
  static TargetBits Of(std::span<const uint64_t> key) {
    const uint64_t bits = key.back() >> 8;
    return {static_cast<uint32_t>(bits >> 24),
            static_cast<int>(bits >> 4 & 0xfffff),
            static_cast<MathMode>(bits & 0xf)};
  }
  static TargetBits Of(const ops::Target& target) {
    return {target.engine->id(), target.threads, target.math};
  }
  [[gnu::always_inline]] void End(auto& key) const {
    key.EndSignature(static_cast<uint64_t>(math) |
                     static_cast<uint64_t>(threads & 0xfffff) << 4 |
                     uint64_t{engine} << 24);
  }

  uint32_t engine;
  int threads;
  MathMode math;
};

class Site {
 public:
  [[gnu::always_inline]] explicit Site(Runtime& runtime)
      : runtime_(runtime), lease_(runtime) {}
  [[gnu::always_inline]] ~Site() = default;

  Runtime& runtime() const { return runtime_; }
  Worker& worker() const { return lease_.worker(); }

  [[gnu::always_inline]] void AddTarget(auto& key) const {
    TargetBits{worker().engine_id(), team_.size(), math_}.End(key);
  }
  // A caller-made primitive gets its reference from its factory, so one that is
  // to be compared is compiled anew.
  bool compares_custom() const {
    return runtime_.inspector().compares_custom();
  }
  void AddCustomTarget(Key& key) const {
    AddTarget(key);
    key.Add(compares_custom() ? 1 : 0);
  }
  [[gnu::always_inline]] static void AddSession(auto& key) {
    const SessionId session = this_thread.session;
    key.Add(static_cast<uint64_t>(session));
    if (session == kClearingSession) [[unlikely]] {
      key.AddText(this_thread.input_shape());
    }
  }

  // This thread's slot for a complete key, or null. It lasts as long as the
  // site.
  [[gnu::always_inline]] store::Slot* Find(const Key& key) const {
    store::FrontTable& table = worker().table();
    store::Slot* const expected = table.Expected();
    if (expected == nullptr ||
        expected->key.view() != store::KeyView{key.words()})
      return table.FindAndFollow(View(key));
    table.Confirm(*expected);
    return expected;
  }

  ops::Target target() const {
    return {worker().stream().engine(), team_.size(), math_};
  }
  // `shape` gets a copy of the input shape, which a factory may change.
  store::Scope scope(std::string& shape) const {
    shape = get_cur_input_shape();
    return {this_thread.session, worker().thread(), shape,
            this_thread.shape_capacity};
  }

 private:
  Runtime& runtime_;
  const Lease lease_;
  const device::Team team_{lease_.worker().pool()};
  const MathMode math_ = ops::DefaultMathMode();
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_SITE_H_
