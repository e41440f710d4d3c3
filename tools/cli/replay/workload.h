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
  // How many run in another type or layout than was logged, by reason.
  std::map<std::string, size_t> changed;
  LogDamage damage;
};

class WorkloadBuilder {
 public:
  using Make = absl::FunctionRef<absl::StatusOr<RebuiltOp>(Types)>;

  // `context` is only asked how it would run each op. `types` is the fallback
  // for an op that cannot run as logged.
  explicit WorkloadBuilder(Context& context, Types types = Types::kLogged)
      : context_(context), types_(types) {}

  // Adds one execution. `make` is called the first time that `name` is seen.
  void Add(std::string_view name, Make make);
  Workload Take();

 private:
  struct Seen {
    absl::StatusOr<uint32_t> index;
    std::string change;
  };

  Seen Build(Make make);
  absl::StatusOr<Signature> Fit(const absl::StatusOr<RebuiltOp>& op,
                                std::string& change);

  Context& context_;
  const Types types_;
  Workload workload_;
  absl::flat_hash_map<std::string, Seen> seen_;
  // What this machine takes in place of a tensor that another one laid out.
  absl::flat_hash_map<std::string, Layout> choices_;
  // The reorders that copy to or from such a tensor, as they were logged.
  std::vector<std::pair<uint32_t, Signature>> reorders_;
};

// The exec lines of verbose logs.
absl::StatusOr<Workload> LoadLogs(Context& context,
                                  std::span<const std::string> paths,
                                  Types types = Types::kLogged);
absl::StatusOr<Workload> LoadLog(Context& context, TextFile& file);

// How deep --batch=FILE may nest, and how many lists may be read in all.
inline constexpr int kMaxListDepth = 8;
inline constexpr int kMaxLists = 4096;

// Each problem of benchdnn's lists once, in f32 and in oneDNN's own layouts.
// `batch` overrides a convolution's minibatch, and a batched matmul's dim 0.
absl::StatusOr<Workload> LoadProblemLists(Context& context,
                                          std::span<const std::string> paths,
                                          OpKind kind,
                                          std::optional<int64_t> batch);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_WORKLOAD_H_
