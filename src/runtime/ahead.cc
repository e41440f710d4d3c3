#include "runtime/ahead.h"

#include "process/exit.h"
#include "runtime/observe.h"
#include "runtime/site.h"
#include "signature/errors.h"

namespace primcache::runtime {

absl::StatusOr<store::Made> CompilePlan(const Signature& signature,
                                        const ops::Target& target,
                                        const Settings& settings) {
  return TraceCompile([&]() -> absl::StatusOr<store::Made> {
    ASSIGN_OR_RETURN(ops::Plan plan, device::Guard([&] {
                       return ops::Compile(signature, target);
                     }));
    return CachedPlan::Make(std::move(plan), settings);
  });
}

absl::StatusOr<store::Prepared> CompileAhead(Runtime& runtime,
                                             const Signature& signature,
                                             const ops::Target& target,
                                             store::Purpose purpose) {
  const process::LongSection section;
  RETURN_IF_ERROR(process::MayWorkInBackground());
  Key key(signature);
  TargetBits{target.engine->id(), target.threads, target.math}.End(key);
  purpose.thread = ThreadRecord::Get().token;
  absl::StatusOr<store::Prepared> prepared =
      runtime.store().Prepare(View(key), signature.kind, purpose, [&] {
        absl::StatusOr<store::Made> made;
        device::CompileFor(target.threads, [&] {
          made = CompilePlan(signature, target, runtime.settings());
        });
        return made;
      });
  TraceCacheBytes(runtime);
  return prepared;
}

}  // namespace primcache::runtime
