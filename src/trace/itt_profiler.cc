// A child that shows each execution to VTune as a task.

#include "trace/children.h"

#ifdef PRIMCACHE_HAVE_ITT
#include <ittnotify.h>
#endif

namespace primcache::trace {

#ifdef PRIMCACHE_HAVE_ITT
namespace {

// The profiler calls the hooks only while it collects, so a toggle has nothing
// more to do. Pausing VTune itself would hide the rest of the program too.
class IttSession : public ChildProfilerSession {
 public:
  explicit IttSession(const __itt_domain* domain) : domain_(domain) {}

  void toggleCollectionDynamic(bool) override {}
  std::vector<TraceEvent> stop() override { return {}; }

  bool observesOps() const override { return true; }
  void onOpBegin(const ProfiledOp& op) override {
    // ITT keeps each name for ever, so the signature goes in as metadata.
    __itt_task_begin(domain_, __itt_null, __itt_null,
                     __itt_string_handle_create(std::string(op.name).c_str()));
    __itt_metadata_str_add(domain_, __itt_null, signature_, op.signature.data(),
                           op.signature.size());
  }
  void onOpEnd(const ProfiledOp&) override { __itt_task_end(domain_); }

 private:
  const __itt_domain* const domain_;
  __itt_string_handle* const signature_ =
      __itt_string_handle_create("signature");
};

}  // namespace
#endif

// Declines unless a collector such as VTune's is attached.
absl::StatusOr<std::unique_ptr<ChildProfilerSession>> MakeIttProfiler(
    const ProfilerOptions&) {
#ifdef PRIMCACHE_HAVE_ITT
  const __itt_domain* domain = __itt_domain_create("primcache");
  if (domain != nullptr && domain->flags != 0)
    return std::make_unique<IttSession>(domain);
#endif
  return nullptr;
}

}  // namespace primcache::trace
