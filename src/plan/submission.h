// One execution of a plan with memory objects of its own, as an asynchronous
// stream needs: it reads them when the work's turn comes.

#ifndef PRIMCACHE_PLAN_SUBMISSION_H_
#define PRIMCACHE_PLAN_SUBMISSION_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "device/scratchpad.h"
#include "device/stream.h"
#include "plan/plan.h"
#include "trace/device_profiler.h"

namespace primcache::ops {

// A copy that the library makes on `stream`, for the device profiler.
struct StreamCopySpan : trace::CopySpan {
  StreamCopySpan(const char* name, const device::Stream& stream, size_t bytes)
      : CopySpan({.name = name,
                  .stream = stream.id(),
                  .bytes = bytes,
                  .on_cpu = stream.engine()->kind() == DeviceKind::kCpu,
                  .submitted = stream.asynchronous()}) {}
};

struct Submission {
  // In the order of their destruction, last first.
  std::vector<std::shared_ptr<const void>> owners;
  device::Scratchpad scratchpad;
  std::vector<dnnl::memory> memories = {};
};

// `operands` has the address of each of the plan's operands, packed if they are
// registered. The submission's owners must keep the plan alive.
absl::Status Submit(const Plan& plan, std::span<const void* const> operands,
                    Submission submission, device::Stream& stream);

}  // namespace primcache::ops

#endif  // PRIMCACHE_PLAN_SUBMISSION_H_
