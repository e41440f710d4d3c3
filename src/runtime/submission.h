// One execution of a plan with memory objects of its own, as an asynchronous
// stream needs: it reads them when the work's turn comes.

#ifndef PRIMCACHE_RUNTIME_SUBMISSION_H_
#define PRIMCACHE_RUNTIME_SUBMISSION_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "device/scratchpad.h"
#include "device/stream.h"
#include "ops/plan.h"

namespace primcache::runtime {

struct Submission {
  // In the order of their destruction, last first.
  std::vector<std::shared_ptr<const void>> owners;
  device::Scratchpad scratchpad;
  std::vector<dnnl::memory> memories = {};
};

// `operands` has the address of each of the plan's operands, packed if they are
// registered. The submission's owners must keep the plan alive.
absl::Status Submit(const ops::Plan& plan,
                    std::span<const void* const> operands,
                    Submission submission, device::Stream& stream);

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_SUBMISSION_H_
