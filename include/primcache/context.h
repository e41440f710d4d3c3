// A context owns a cache: its primitives, sessions, limits and counters.
//
// Every method is thread-safe and may be called while ops run. A context must
// outlive the calls that use it.

#ifndef PRIMCACHE_CONTEXT_H_
#define PRIMCACHE_CONTEXT_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "primcache/device.h"
#include "primcache/inspect.h"
#include "primcache/session.h"
#include "primcache/stats.h"
#include "primcache/version.h"

namespace primcache {
namespace runtime {
class Runtime;
}  // namespace runtime
#pragma GCC visibility push(default)

// A field that is left unset takes the value of its environment variable, and
// without that its default.
struct Options {
  // The most compiled primitives to keep. 0 turns caching off.
  // PRIMCACHE_CAPACITY; 4096.
  std::optional<size_t> capacity = {};
  // For primitives, scratchpads, front tables and session state together.
  // PRIMCACHE_BUDGET; 256 MiB.
  std::optional<size_t> budget_bytes = {};
  // For the packed copies of registered weights.
  // PRIMCACHE_WEIGHT_BUDGET; 4 GiB.
  std::optional<size_t> weight_budget_bytes = {};
  // Scales what the budget is charged for each primitive, from 1 to 10,000.
  // Sizes are learnt as the process runs, so this is seldom needed.
  // PRIMCACHE_ESTIMATE_PERCENT; 100.
  std::optional<size_t> estimate_percent = {};
  // Turns oneDNN's own process-wide cache off for the life of the context.
  // While that is on it keeps what we evict, so the budget cannot hold. But
  // without it, other code that re-creates primitives is 10 to 50 times slower.
  // PRIMCACHE_TAKE_OVER_ONEDNN_CACHE; false.
  std::optional<bool> take_over_onednn_cache = {};
  // Calls malloc_trim() when glibc holds on to much freed memory, but no more
  // often than keeps other threads waiting for 2% of their time.
  // PRIMCACHE_RETURN_MEMORY; true.
  std::optional<bool> return_memory = {};
  // inspect.h names their variables, none of which is read for one that is set.
  // Both are off by default.
  std::optional<DumpOptions> dump = {};
  std::optional<CompareOptions> compare = {};
  // Where ops run outside a StreamScope.
  // PRIMCACHE_DEVICE, with a name for Device::Select(); the CPU.
  std::optional<Device> device = {};
  // Files that a thread keeps up, with a last write when the context or the
  // process ends: a JSON snapshot for `primcache top`, and Prometheus text.
  // "%p" stands for the process ID. PRIMCACHE_STATS_FILE and
  // PRIMCACHE_METRICS_FILE; none.
  std::optional<std::string> stats_file = {};
  std::optional<std::string> metrics_file = {};
  // From 10 to 86,400,000. PRIMCACHE_STATS_INTERVAL_MS; 1000.
  std::optional<size_t> stats_interval_ms = {};
  // Told, on any thread, when a file that these options name cannot be read or
  // written. Ops go on. It must not make or destroy a context. Standard error
  // if empty.
  std::function<void(const absl::Status&)> on_file_error = {};
  // A manifest to warm up from in the background, if it is there, and to keep
  // up. PRIMCACHE_MANIFEST; none.
  std::optional<std::string> manifest = {};
  // A matmul or an inner product with a new number of rows runs at once on a
  // stand-in, while a thread compiles its own primitive. The two can differ in
  // the last bits of a result. PRIMCACHE_COMPILE_IN_BACKGROUND; false.
  std::optional<bool> compile_in_background = {};
  // The first time that a form of op gets a kernel, runs the kernel on made-up
  // values, and passes it over if it is wrong. docs/ops.md says what a form is.
  // PRIMCACHE_VERIFY_KERNELS; true.
  std::optional<bool> verify_kernels = {};
};

// Reads a size such as "64MiB", "1.5 GB", "4096" or "unlimited".
absl::StatusOr<size_t> ParseByteSize(std::string_view text);

namespace internal {
// Replaces the file in one step, or leaves it as it was. For the tool.
absl::Status SaveText(const std::string& path, std::string_view text);
}  // namespace internal

enum class ClearDepth {
  kContext,
  // oneDNN's own cache too, for the whole process.
  kWithOneDnnCache,
};

class Context {
 public:
  explicit Context(const Options& options = {})
      : Context(options, PRIMCACHE_VERSION_MAJOR, PRIMCACHE_VERSION_MINOR) {}
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Not OK if a setting is malformed, or if the headers of primcache or of
  // oneDNN are not those of its library. Every op then returns this status.
  absl::Status status() const;
  // Options::device, as it was resolved. If status() is not OK, it is named
  // "none" and can do nothing.
  const Device& device() const;

  // Frees the session's entries, and each primitive that only it used. The ID
  // may be used again.
  void DropSession(SessionId id);
  // Frees every entry, primitive, scratchpad and packed copy. Counters, limits
  // and registrations stay.
  void Clear(ClearDepth depth = ClearDepth::kContext);
  // Frees every thread's scratchpad, evicts until at most `keep_bytes` are
  // charged to the budget, and gives free memory back to the system. A thread
  // that is inside an op lets go of its part when the op ends.
  void Trim(size_t keep_bytes = kUnlimited);

  // These take effect before they return.
  void SetCapacity(size_t primitives);
  void SetBudget(size_t bytes);
  void SetWeightBudget(size_t bytes);
  // Within the context's budget, until the session is dropped.
  void SetSessionBudget(SessionId id, size_t bytes);

  // For the ops that start after these return.
  absl::Status SetDump(DumpOptions options);
  absl::Status SetCompare(CompareOptions options);

  // Waits for the warm-up from Options::manifest, and for the compiles and the
  // measuring of sizes in the background. A WarmUp of your own has its Wait().
  void AwaitBackgroundWork();

  Stats GetStats() const;
  // The statistics with the most used ops and the latest misses, explained, as
  // versioned JSON.
  std::string Snapshot() const;
  // The statistics in Prometheus's text format.
  std::string Metrics() const;
  // These two replace the file in one step, or leave it as it was.
  absl::Status SaveSnapshot(const std::string& path) const;
  absl::Status SaveMetrics(const std::string& path) const;

 private:
  friend class runtime::Runtime;
  // With the version of the caller's headers.
  Context(const Options& options, int major, int minor);

  std::shared_ptr<runtime::Runtime> runtime_;
};

// A process-wide context with default options. It is never destroyed.
Context& DefaultContext();

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CONTEXT_H_
