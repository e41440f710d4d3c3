#include "runtime/observe.h"

#include "absl/strings/str_cat.h"
#include "runtime/site.h"

namespace primcache::runtime {

absl::StatusOr<store::Made> TraceCompile(
    absl::FunctionRef<absl::StatusOr<store::Made>()> compile) {
  if (!trace::Collecting()) return compile();
  const int64_t start = trace::Now();
  absl::StatusOr<store::Made> made = compile();
  if (!made.ok()) return made;
  trace::Record({.category = trace::Category::kCompile,
                 .start = start + made->other_time.count(),
                 .duration = trace::Now() - start - made->other_time.count(),
                 .session = this_thread.session,
                 .bytes = static_cast<int64_t>(made->bytes)},
                [&] { return LabelOf(CachedPlan::Of(*made->value)); });
  return made;
}

void TraceCacheBytes(Runtime& runtime) {
  if (!trace::Collecting()) return;
  trace::Record(
      {.category = trace::Category::kCacheBytes,
       .start = trace::Now(),
       .bytes = static_cast<int64_t>(runtime.store().Charged())},
      [&] {
        return trace::Label{absl::StrCat("primcache context ", runtime.id())};
      });
}

void TraceEviction(const store::Node& node) {
  if (!trace::Collecting()) return;
  // This runs in a destructor, where running out of memory must not throw.
  device::Guard([&] {
    trace::Record({.category = trace::Category::kEvict,
                   .start = trace::Now(),
                   .session = this_thread.session,
                   .bytes = static_cast<int64_t>(node.bytes)},
                  [&] {
                    const ops::Plan* plan = CachedPlan::In(node);
                    return plan != nullptr ? LabelOf(*plan)
                                           : trace::Label{"blob"};
                  });
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace primcache::runtime
