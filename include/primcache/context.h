// A context owns one cache, with its plans, sessions, limits and counters.
//
// Every method is thread-safe and may be called while ops run. A context must
// outlive the calls that use it.

#ifndef PRIMCACHE_CONTEXT_H_
#define PRIMCACHE_CONTEXT_H_

#include <cstddef>
#include <cstdint>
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

enum class Shapes : uint8_t {
  // Each shape gets its own primitive.
  kExact,
  // A small set of primitives serves every size. The same input always gives
  // the same bits.
  kShared,
  // A shape starts as under kShared, and gets its own primitive once the time
  // that it has lost would have paid for the compile. The last bits of its
  // results may change then.
  kAdaptive,
};

// Reads "exact", "shared" or "adaptive".
absl::StatusOr<Shapes> ParseShapes(std::string_view text);
// Reads the name of a math mode, such as "bf16".
absl::StatusOr<MathMode> ParseMath(std::string_view text);

// A context's settings. A field that is left unset takes the value of its
// environment variable or, if that is unset too, its default.
struct Options {
  // The most compiled primitives to keep. 0 turns caching off.
  // PRIMCACHE_CAPACITY; default 4096.
  std::optional<size_t> capacity = {};
  // The most memory to keep for primitives, blobs, scratchpads, front tables,
  // session state and oneDNN's own cache together.
  // PRIMCACHE_BUDGET; default 256 MiB.
  std::optional<size_t> budget_bytes = {};
  // The most memory to keep for the packed copies of registered weights.
  // PRIMCACHE_WEIGHT_BUDGET; default 4 GiB.
  std::optional<size_t> weight_budget_bytes = {};
  // Scales the size that each primitive is charged to the budget, as a
  // percentage from 1 to 10,000. primcache measures sizes as the process runs,
  // so this is seldom needed.
  // PRIMCACHE_ESTIMATE_PERCENT; default 100.
  std::optional<size_t> estimate_percent = {};
  // Turns oneDNN's own process-wide cache off for the life of the context.
  // Otherwise that cache gets a share of the budget. While it is off, handlers
  // with no key and other code in the process are 10 to 50 times slower at
  // re-creating a primitive.
  // PRIMCACHE_TAKE_OVER_ONEDNN_CACHE; default false.
  std::optional<bool> take_over_onednn_cache = {};
  // Returns freed memory to the system when the allocator is holding much of
  // it. docs/memory.md says what that costs other threads.
  // PRIMCACHE_RETURN_MEMORY; default true.
  std::optional<bool> return_memory = {};
  // Argument dumps, and comparison with a reference. Both are off by default.
  // inspect.h lists their environment variables. If you set one of these
  // fields, all of that field's variables are ignored.
  std::optional<DumpOptions> dump = {};
  std::optional<CompareOptions> compare = {};
  // The device that ops run on outside a StreamScope.
  // PRIMCACHE_DEVICE, a name that Device::Select() accepts; default the CPU.
  std::optional<Device> device = {};
  // Files that a background thread rewrites at each interval, and once more
  // when the context or the process ends. `stats_file` is a JSON snapshot for
  // `primcache top`, and `metrics_file` is Prometheus text. "%p" in a path is
  // replaced by the process ID, and a forked child then writes its own once it
  // runs an op. "%c" is replaced by the context's number. A named pipe that
  // nothing is reading is an error; the write does not wait for a reader.
  // PRIMCACHE_STATS_FILE and PRIMCACHE_METRICS_FILE; default none.
  std::optional<std::string> stats_file = {};
  std::optional<std::string> metrics_file = {};
  // The interval between writes of those two files, from 10 to 86,400,000.
  // PRIMCACHE_STATS_INTERVAL_MS; default 1000.
  std::optional<size_t> stats_interval_ms = {};
  // Called, on any thread, when a file that these options name cannot be read
  // or written. Ops keep running. The callback must not create or destroy a
  // context. If it is empty, the error goes to standard error.
  std::function<void(const absl::Status&)> on_file_error = {};
  // The path of a manifest. If the file exists, the context compiles its ops in
  // the background. The context also saves the ops of this run to the file. An
  // op that a run does not use has its count halved and rounded down, and is
  // dropped at zero. Contexts and processes may share one file.
  // PRIMCACHE_MANIFEST; default none.
  std::optional<std::string> manifest = {};
  // Lets a shape that is due its own primitive go on running on shared
  // primitives, while a background thread compiles that. The two
  // results can differ in the last bits. PRIMCACHE_COMPILE_IN_BACKGROUND;
  // default false.
  std::optional<bool> compile_in_background = {};
  // Tests each kernel on generated values before its first use for a form of op
  // (a signature without its sizes), and uses another kernel if the results are
  // wrong. docs/ops.md describes these trials.
  // PRIMCACHE_VERIFY_KERNELS; default true.
  std::optional<bool> verify_kernels = {};
  // Whether each shape gets its own primitive. See docs/shapes.md.
  // PRIMCACHE_SHAPES, as exact, shared or adaptive; default shared, or adaptive
  // with `compile_in_background`.
  std::optional<Shapes> shapes = {};
  // The path of a file of packed weights, which Context::SavePackedWeights()
  // writes. Weights that it holds are mapped from it and not packed, so
  // processes share them. If it is stale, damaged or from another machine, the
  // weights are packed again and `on_file_error` is told. For a CPU only.
  // PRIMCACHE_PACKED_FILE; default none.
  std::optional<std::string> packed_file = {};
  // The math mode of the ops that leave theirs at kDefault.
  // PRIMCACHE_MATH, such as bf16; default oneDNN's process-wide setting.
  std::optional<MathMode> math = {};
};

// Parses a size such as "64MiB", "1.5 GB", "4096" or "unlimited".
absl::StatusOr<size_t> ParseByteSize(std::string_view text);

namespace internal {
// For the tools. The process's resident memory, or 0 where there is no /proc.
size_t ResidentBytes();
// Replaces the file in one step, or leaves it as it was.
absl::Status SaveText(const std::string& path, std::string_view text);
}  // namespace internal

enum class ClearDepth {
  // Includes what oneDNN's own cache holds for the context, unless the host has
  // set that cache's capacity.
  kContext,
  // Empties oneDNN's own cache in any case. The whole process shares it.
  kWithOneDnnCache,
};

class Context {
 public:
  explicit Context(const Options& options = {})
      : Context(options, PRIMCACHE_VERSION_MAJOR, PRIMCACHE_VERSION_MINOR) {}
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Returns an error if a setting is malformed, or if the loaded primcache or
  // oneDNN library does not match the headers that were compiled against. Every
  // op then returns the same error.
  absl::Status status() const;
  // The device that was chosen for Options::device. If status() is an error,
  // this is an unusable device named "none".
  const Device& device() const;

  // Frees the session's entries, and each primitive that only this session
  // used. The ID may be used again.
  void DropSession(SessionId id);
  // Frees every entry, primitive, scratchpad and packed copy of weights, but
  // for copies that have replaced values that were handed over. Counters and
  // limits are kept, and Weights handles stay valid.
  void Clear(ClearDepth depth = ClearDepth::kContext);
  // Frees every thread's scratchpad and the context's share of oneDNN's own
  // cache, evicts until at most `keep_bytes` are charged to the budget, and
  // returns free memory to the system. A thread that is running an op releases
  // its memory when that op ends.
  void Trim(size_t keep_bytes = kUnlimited);

  // Each new limit takes effect before the call returns.
  void SetCapacity(size_t primitives);
  void SetBudget(size_t bytes);
  void SetWeightBudget(size_t bytes);
  // Limits one session's memory, until the session is dropped. The context's
  // budget still applies too.
  void SetSessionBudget(SessionId id, size_t bytes);

  // The new options apply to ops that start after the call returns.
  absl::Status SetDump(DumpOptions options);
  absl::Status SetCompare(CompareOptions options);

  // Waits for the warm-up from Options::manifest, for background compiles and
  // for background measurements of primitive sizes. To wait for a WarmUp that
  // you created, call WarmUp::Wait().
  void AwaitBackgroundWork();

  Stats GetStats() const;
  // Returns versioned JSON with the statistics, the most used ops, and the
  // latest misses with the reason for each.
  std::string Snapshot() const;
  // Returns the statistics in Prometheus's text format.
  std::string Metrics() const;
  // Each replaces its file atomically. On failure, the file is unchanged.
  absl::Status SaveSnapshot(const std::string& path) const;
  absl::Status SaveMetrics(const std::string& path) const;
  // Adds the packed weights that the context now has to Options::packed_file,
  // unless the file holds them all. Call it after a warm-up or a first request.
  absl::Status SavePackedWeights() const;

 private:
  friend class runtime::Runtime;
  // `major` and `minor` are the version of the headers that the caller used.
  Context(const Options& options, int major, int minor);

  std::shared_ptr<runtime::Runtime> runtime_;
};

// A process-wide context with default options. It is never destroyed.
Context& DefaultContext();

#pragma GCC visibility pop
}  // namespace primcache

#endif  // PRIMCACHE_CONTEXT_H_
