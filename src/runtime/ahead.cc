#include "runtime/ahead.h"

#include "process/exit.h"
#include "runtime/observe.h"
#include "runtime/site.h"
#include "signature/errors.h"

namespace primcache::runtime {

absl::StatusOr<store::Made> MakePlan(Runtime& runtime, CompileStep compile) {
  return TraceCompile([&]() -> absl::StatusOr<store::Made> {
    ASSIGN_OR_RETURN(ops::Plan plan, device::Guard(compile));
    return CachedPlan::Make(std::move(plan), runtime);
  });
}

absl::StatusOr<store::Prepared> PreparePlan(Runtime& runtime, const Key& key,
                                            int threads, store::Purpose purpose,
                                            CompileStep compile) {
  purpose.thread = ThreadRecord::Get().token;
  return runtime.store().Prepare(View(key), key.kind(), purpose, [&] {
    absl::StatusOr<store::Made> made;
    device::CompileFor(threads, [&] { made = MakePlan(runtime, compile); });
    return made;
  });
}

absl::StatusOr<store::Prepared> CompileAhead(Runtime& runtime,
                                             const Signature& signature,
                                             const ops::Target& target,
                                             store::Purpose purpose) {
  const process::LongSection section;
  RETURN_IF_ERROR(process::MayWorkInBackground());
  Key key(signature);
  TargetBits::Of(target).End(key);
  absl::StatusOr<store::Prepared> prepared = PreparePlan(
      runtime, key, target.threads, purpose,
      [&] { return runtime.verifier().Compile(signature, target); });
  TraceCacheBytes(runtime);
  return prepared;
}

}  // namespace primcache::runtime
