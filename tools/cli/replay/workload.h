// The ops that a replay runs.

#ifndef PRIMCACHE_CLI_REPLAY_WORKLOAD_H_
#define PRIMCACHE_CLI_REPLAY_WORKLOAD_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cli/log/rebuild.h"
#include "cli/log/text_file.h"
#include "cli/log/verbose_log.h"
#include "primcache/context.h"

namespace primcache::cli {

// An op with a larger tensor is skipped.
inline constexpr size_t kMaxTensorBytes = size_t{1} << 30;

struct Workload {
  // Each checked, and with layouts that this machine runs well.
  std::vector<Signature> ops;
  // Indexes into `ops`, in the order of execution.
  std::vector<uint32_t> sequence;
  // How many executions were left out, by reason.
  std::map<std::string, size_t> skipped;
  LogDamage damage;
};

class WorkloadBuilder {
 public:
  // `context` is only asked how it would run each op.
  explicit WorkloadBuilder(Context& context) : context_(context) {}

  // Adds one execution. `make` is called the first time that `name` is seen.
  void Add(std::string_view name,
           absl::FunctionRef<absl::StatusOr<RebuiltOp>()> make);
  Workload Take() { return std::move(workload_); }

 private:
  Context& context_;
  Workload workload_;
  absl::flat_hash_map<std::string, absl::StatusOr<uint32_t>> seen_;
};

// The exec lines of verbose logs.
absl::StatusOr<Workload> LoadLogs(Context& context,
                                  std::span<const std::string> paths);
absl::StatusOr<Workload> LoadLog(Context& context, TextFile& file);

// Each problem of benchdnn's lists once, in f32 and in oneDNN's own layouts.
// `batch` overrides a convolution's minibatch, and a batched matmul's dim 0.
absl::StatusOr<Workload> LoadProblemLists(Context& context,
                                          std::span<const std::string> paths,
                                          OpKind kind,
                                          std::optional<int64_t> batch);

// A small text encoder and a small CNN, on requests of varying size.
Workload BuiltInWorkload(Context& context);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_WORKLOAD_H_
