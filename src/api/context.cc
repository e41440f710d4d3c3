#include "primcache/context.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "report/snapshot.h"
#include "report/stats_file_writer.h"
#include "runtime/cached.h"
#include "runtime/weights.h"
#include "warm/background_compiler.h"
#include "warm/kept_manifest.h"

namespace primcache {
namespace {

using warm::BackgroundCompiler;

// A runtime with the threads that its settings ask for.
class ContextState final : public runtime::Runtime {
 public:
  using Runtime::Runtime;
  static ContextState& Of(Runtime& runtime) {
    return static_cast<ContextState&>(runtime);
  }

  void Open() {
    if (!status().ok() ||
        (settings().stats_file + settings().metrics_file + settings().manifest)
            .empty())
      return;
    const absl::Status started = device::Guard([&] {
      return files_.Reset(std::make_unique<Files>(
                 *this, process::Generation() != made_in_)),
             absl::OkStatus();
    });
    if (!started.ok()) ReportFileError(started);
  }
  // In a forked child, the thread that wrote the files has gone.
  void NoteCaller() override {
    const process::Lock lock(opening_);
    if (std::exchange(opened_in_, process::Generation()) !=
        process::Generation())
      Open();
  }
  void Close() override {
    closed_ = true;
    files_.Reset();
    std::unique_ptr<BackgroundCompiler> compiler;
    {
      const process::Lock lock(mutex_);
      compiler = compiler_.Release();
    }
    compiler.reset();
    Runtime::Close();
  }

  // Null if it has not been started, in this process.
  BackgroundCompiler* compiler(bool start = false) {
    const process::Lock lock(mutex_);
    if (start && compiler_.get() == nullptr)
      compiler_.Reset(std::make_unique<BackgroundCompiler>(*this));
    return compiler_.get();
  }
  void AwaitBackgroundWork() {
    if (Files* files = files_.get()) files->manifest.AwaitWarmUp();
    if (BackgroundCompiler* started = compiler()) started->AwaitIdle();
    sizes().AwaitIdle();
  }

  void NoteCompile(const Signature& signature) override {
    if (Files* files = files_.get()) files->manifest.NoteCompile(signature);
  }
  void CompileLater(const plan::Plan& plan) override {
    device::Guard([&] {
      compiler(/*start=*/true)
          ->Add({plan.signature, plan.target, get_cur_session_id(),
                 TypedKey(plan.signature, plan.target.bits()).Hash()});
      return absl::OkStatus();
    }).IgnoreError();
  }
  bool HasGivenUp(uint64_t hash) override {
    BackgroundCompiler* const started = compiler();
    return started != nullptr && started->HasGivenUp(hash);
  }
  Stats Report() override {
    Stats stats = Runtime::Report();
    if (BackgroundCompiler* started = compiler())
      stats.ahead.pending = started->pending();
    return stats;
  }

 private:
  struct Files {
    Files(Runtime& runtime, bool inherited)
        : manifest(runtime, report::FixedPath(runtime.settings().manifest)),
          writer(runtime, inherited,
                 [this](bool last) { return manifest.Save(last); }) {}
    warm::KeptManifest manifest;
    report::StatsFileWriter writer;
  };

  process::Mutex mutex_;
  process::Uninherited<BackgroundCompiler> compiler_ ABSL_GUARDED_BY(mutex_);
  const uint32_t made_in_ = process::Generation();
  process::Mutex opening_;
  uint32_t opened_in_ ABSL_GUARDED_BY(opening_) = made_in_;
  process::Uninherited<Files> files_;
};

runtime::Settings SettingsFor(const Options& options, int major, int minor) {
  if (major == PRIMCACHE_VERSION_MAJOR && minor == PRIMCACHE_VERSION_MINOR)
    return runtime::Settings::From(options);
  // Their Options may have another layout, so it is not read.
  runtime::Settings settings;
  settings.status = absl::FailedPreconditionError(
      absl::StrCat("this program has the headers of primcache ", major, ".",
                   minor, " but its library is ", PRIMCACHE_VERSION_MAJOR, ".",
                   PRIMCACHE_VERSION_MINOR, "; build it again"));
  return settings;
}

}  // namespace

Context::Context(const Options& options, int major, int minor)
    : runtime_(
          std::make_shared<ContextState>(SettingsFor(options, major, minor))) {
  ContextState::Of(*runtime_).Open();
}

Context::~Context() { runtime_->Close(); }

absl::Status Context::status() const { return runtime_->status(); }

const Device& Context::device() const { return *runtime_->settings().device; }

void Context::DropSession(SessionId id) {
  if (auto* compiler = ContextState::Of(*runtime_).compiler())
    compiler->Drop(id);
  runtime_->store().DropSession(id);
  TraceCacheBytes(*runtime_);
}

void Context::Clear(ClearDepth depth) {
  if (auto* compiler = ContextState::Of(*runtime_).compiler())
    compiler->Drop(std::nullopt);
  // Before ours, so that our last references free the memory and it is
  // returned.
  if (depth == ClearDepth::kWithOneDnnCache) device::EmptyOneDnnCache();
  runtime_->onednn_cache().Release();
  runtime_->weights().Clear();
  runtime_->store().Clear();
  TraceCacheBytes(*runtime_);
}

void Context::Trim(size_t keep_bytes) {
  runtime_->onednn_cache().Release();
  runtime_->store().Trim(keep_bytes);
  TraceCacheBytes(*runtime_);
}

void Context::SetCapacity(size_t primitives) {
  runtime_->store().SetCapacity(primitives);
  TraceCacheBytes(*runtime_);
}

void Context::SetBudget(size_t bytes) {
  runtime_->onednn_cache().SetBudget(bytes);
  runtime_->store().SetBudget(bytes);
  TraceCacheBytes(*runtime_);
}

void Context::SetWeightBudget(size_t bytes) {
  runtime_->weights().SetBudget(bytes);
}

void Context::SetSessionBudget(SessionId id, size_t bytes) {
  runtime_->store().SetSessionBudget(id, bytes);
  TraceCacheBytes(*runtime_);
}

absl::Status Context::SetDump(DumpOptions options) {
  return runtime_->inspector().SetDump(std::move(options));
}

absl::Status Context::SetCompare(CompareOptions options) {
  return runtime_->inspector().SetCompare(std::move(options));
}

void Context::AwaitBackgroundWork() {
  ContextState::Of(*runtime_).AwaitBackgroundWork();
}

Stats Context::GetStats() const { return runtime_->Report(); }

std::string Context::Snapshot() const {
  return report::SnapshotJson(*runtime_, /*last=*/false);
}

std::string Context::Metrics() const {
  return report::PrometheusText(GetStats());
}

absl::Status Context::SaveSnapshot(const std::string& path) const {
  return device::Guard([&] { return internal::SaveText(path, Snapshot()); });
}

absl::Status Context::SavePackedWeights() const {
  return device::Guard([&] { return runtime::SavePackedCopies(*runtime_); });
}

absl::Status Context::SaveMetrics(const std::string& path) const {
  return device::Guard([&] { return internal::SaveText(path, Metrics()); });
}

Context& DefaultContext() {
  static auto* const context = new Context();
  return *context;
}

}  // namespace primcache
