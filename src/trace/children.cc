#include "trace/children.h"

#include <algorithm>
#include <exception>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "process/fork.h"
#include "trace/recorder.h"

namespace primcache {
namespace {

using Factories = std::vector<std::pair<std::string, ChildProfilerFactory>>;

// Apart from the profiler, so that registering does not create that.
struct Registry {
  static Registry& Get() {
    static auto* const registry = new Registry();
    return *registry;
  }

  Factories Copy() {
    const process::Lock lock(mutex);
    return factories;
  }

  process::Mutex mutex;
  Factories factories ABSL_GUARDED_BY(mutex) = {
      {"device", trace::MakeDeviceProfiler}, {"itt", trace::MakeIttProfiler}};
};

}  // namespace

void RegisterChildProfiler(std::string name, ChildProfilerFactory factory) {
  Registry& registry = Registry::Get();
  const process::Lock lock(registry.mutex);
  std::erase_if(registry.factories,
                [&](const auto& known) { return known.first == name; });
  if (factory)
    registry.factories.emplace_back(std::move(name), std::move(factory));
}

namespace trace {

template <typename Function>
void Children::Call(const std::string& name, Function function) {
  const Unobserved unobserved;
  const auto note = [&](const char* failure) {
    const process::Lock lock(mutex_);
    failures_.try_emplace(name, failure);
  };
  try {
    function();
  } catch (const std::exception& error) {
    note(error.what());
  } catch (...) {
    note("it threw an exception of unknown type");
  }
}

Children::Children(const ProfilerOptions& options) {
  for (const auto& factory : Registry::Get().Copy()) {
    Call(factory.first, [&] {
      auto session = factory.second(options);
      if (!session.ok())
        throw std::runtime_error(std::string(session.status().message()));
      if (*session == nullptr) return;
      const bool observes = (*session)->observesOps();
      children_.push_back({factory.first, *std::move(session)});
      if (observes) observers_.push_back(children_.size() - 1);
    });
  }
}

void Children::Toggle(bool enable) {
  for (Child& child : children_)
    Call(child.name, [&] { child.session->toggleCollectionDynamic(enable); });
}

void Children::Synchronize() {
  for (Child& child : children_)
    Call(child.name, [&] { child.session->synchronize(); });
}

void Children::Stop(Recording& recording) {
  for (Child& child : children_) {
    Call(child.name, [&] {
      std::ranges::move(child.session->stop(),
                        std::back_inserter(recording.child_events));
    });
  }
  const process::Lock lock(mutex_);
  for (const auto& [name, failure] : failures_) {
    recording.warnings.push_back(
        absl::StrCat("child profiler \"", name, "\": ", failure));
  }
}

void Children::OnOpBegin(const ProfiledOp& op) {
  for (size_t i : observers_)
    Call(children_[i].name, [&] { children_[i].session->onOpBegin(op); });
}

void Children::OnOpEnd(const ProfiledOp& op) {
  for (auto i = observers_.rbegin(); i != observers_.rend(); ++i) {
    Call(children_[*i].name, [&] { children_[*i].session->onOpEnd(op); });
  }
}

}  // namespace trace
}  // namespace primcache
