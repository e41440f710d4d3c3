#include "primcache/context.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/observe.h"
#include "runtime/runtime.h"
#include "runtime/snapshot.h"

namespace primcache {

namespace {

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
    : runtime_(std::make_shared<runtime::Runtime>(
          SettingsFor(options, major, minor))) {
  runtime_->Open();
}

Context::~Context() { runtime_->Close(); }

absl::Status Context::status() const { return runtime_->status(); }

const Device& Context::device() const { return *runtime_->settings().device; }

void Context::DropSession(SessionId id) {
  if (auto* compiler = runtime_->started_background()) compiler->Drop(id);
  runtime_->store().DropSession(id);
  TraceCacheBytes(*runtime_);
}

void Context::Clear(ClearDepth depth) {
  if (auto* compiler = runtime_->started_background())
    compiler->Drop(std::nullopt);
  // Before ours, so that our last references free the memory and it is
  // returned.
  if (depth == ClearDepth::kWithOneDnnCache) device::EmptyOneDnnCache();
  runtime_->weights().Clear();
  runtime_->store().Clear();
  TraceCacheBytes(*runtime_);
}

void Context::Trim(size_t keep_bytes) {
  runtime_->store().Trim(keep_bytes);
  TraceCacheBytes(*runtime_);
}

void Context::SetCapacity(size_t primitives) {
  runtime_->store().SetCapacity(primitives);
  TraceCacheBytes(*runtime_);
}

void Context::SetBudget(size_t bytes) {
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

void Context::AwaitBackgroundWork() { runtime_->AwaitBackgroundWork(); }

Stats Context::GetStats() const { return runtime_->Report(); }

std::string Context::Snapshot() const {
  return runtime::SnapshotJson(*runtime_, /*last=*/false);
}

std::string Context::Metrics() const {
  return runtime::PrometheusText(GetStats());
}

absl::Status Context::SaveSnapshot(const std::string& path) const {
  return device::Guard([&] { return runtime::SaveText(path, Snapshot()); });
}

absl::Status Context::SaveMetrics(const std::string& path) const {
  return device::Guard([&] { return runtime::SaveText(path, Metrics()); });
}

Context& DefaultContext() {
  static auto* const context = new Context();
  return *context;
}

}  // namespace primcache
