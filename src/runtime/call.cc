#include "runtime/call.h"

#include <memory>
#include <string>
#include <utility>

#include "ops/check.h"
#include "runtime/ahead.h"
#include "runtime/binding.h"
#include "runtime/site.h"
#include "runtime/stand_in.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

// The front table has no slot for this spelling of the op. Everything is
// checked before the store is touched, so a refusal leaves it as it was.
[[gnu::noinline]] absl::Status RunNew(const Site& site,
                                      store::KeyView front_key,
                                      const Buffer* buffers) {
  // The first execution too, in which oneDNN may still be setting things up.
  const process::LongSection section;
  RETURN_IF_ERROR(site.worker().stream().engine()->CheckUsable());
  ASSIGN_OR_RETURN(const ops::Canonical op,
                   ops::Canonicalize(Key::Decode(front_key.words)));
  RETURN_IF_ERROR(ops::CheckLayoutsAreChosen(op.signature));
  const BufferRules rules(op);
  if (!rules.Accept(buffers)) return rules.Explain(buffers);

  Key key(op.signature);
  site.AddTarget(key);
  if (site.runtime().settings().compile_in_background) {
    if (std::optional<absl::Status> ran =
            RunOnStandIn(site, op, View(key), buffers))
      return *std::move(ran);
  }
  std::string shape;
  ASSIGN_OR_RETURN(
      const store::Resolved resolved,
      site.runtime().store().Resolve(
          site.worker().table(),
          {View(key), front_key, op.signature.kind, site.scope(shape)},
          [&] {
            auto made = MakePlan(site.runtime(), [&] {
              return site.runtime().verifier().Compile(op.signature,
                                                       site.target());
            });
            if (made.ok()) site.runtime().NoteCompile(op.signature);
            return made;
          },
          [&](const store::Value& value) {
            return std::make_shared<Binding>(CachedPlan::Of(value),
                                             op.positions, rules);
          }));
  TraceCacheBytes(site.runtime());
  auto& binding = static_cast<Binding&>(*resolved.slot);
  binding.missed = resolved.miss;
  return binding.Run(site.runtime(), site.worker(), buffers);
}

}  // namespace

void NameOp(OpKind kind, absl::Status& status) {
  status = About(Name(kind), status);
}

absl::Status Run(const Site& site, Key& key, const Buffer* buffers) {
  site.AddTarget(key);
  Site::AddSession(key);
  store::Slot* const slot = site.Find(key);
  return slot != nullptr ? RunHit(site, *slot, buffers)
                         : RunNew(site, View(key), buffers);
}

absl::Status RunHit(const Site& site, store::Slot& slot,
                    const Buffer* buffers) {
  auto& binding = static_cast<Binding&>(slot);
  if (!binding.rules().Accept(buffers)) [[unlikely]] {
    return binding.rules().Explain(buffers);
  }
  site.runtime().store().CountHit(site.worker().table(), binding);
  return binding.Run(site.runtime(), site.worker(), buffers);
}

}  // namespace primcache::runtime
