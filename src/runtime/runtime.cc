#include "runtime/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <vector>

#include "absl/strings/str_cat.h"
#include "device/handles.h"
#include "runtime/cached.h"
#include "runtime/weights.h"
#include "strategies/chooser.h"
#include "trace/device_profiler.h"

namespace primcache::runtime {
namespace {

std::atomic<uint64_t> last_id{0};

}  // namespace

Runtime::Runtime(Settings settings)
    : id_(++last_id),
      settings_(std::move(settings)),
      store_({settings_.capacity, settings_.budget_bytes},
             settings_.return_memory, TraceEviction),
      weights_({.budget_bytes = settings_.weight_budget_bytes,
                .charges_records = false},
               settings_.return_memory),
      sizes_(
          [this](const Signature& op, const plan::Target& target) {
            return strategies::MakePlan({op, target, verifier_});
          },
          [this] { ChargeLearntSizes(*this); }) {
  settings_.status.Update(inspector_.SetDump(settings_.dump));
  settings_.status.Update(inspector_.SetCompare(settings_.compare));
  if (!status().ok()) settings_.device = device::Handles::None();
  if (status().ok() && !settings_.packed_file.empty()) {
    packed_file_ = std::make_unique<weights::PackedFile>(
        settings_.packed_file,
        [this](const absl::Status& error) { ReportFileError(error); });
  }
  trace::SetDeviceWait([] {
    for (const auto& stream : device::Stream::Busy())
      stream->Wait().IgnoreError();
  });
}

Runtime::~Runtime() {
  for (auto& [address, worker] : workers_) {
    if (worker->Stranded()) process::Abandon(worker);
  }
}

const std::shared_ptr<const device::Engine>& Runtime::engine() const {
  return this_thread.stream != nullptr
             ? device::Handles::Of(*this_thread.stream).engine()
             : device::Handles::Of(*settings_.device);
}

ThreadPool* Runtime::pool() const {
  return this_thread.stream != nullptr
             ? device::Handles::Of(*this_thread.stream).pool()
             : engine()->pool();
}

Stats Runtime::Report() {
  const device::OneDnnCacheState theirs = device::StateOfOneDnnCache();
  Stats stats = store_.Report();
  Stats weights = weights_.Report();
  const Counters& packs = weights.by_kind[OpKind::kReorder];
  stats.weights = {packs.compiles,       packs.evictions,
                   packs.compile_time,   weights.bytes.primitives,
                   weights.bytes.pinned, weights.budget_bytes};
  CountUnchargedCopies(*this, stats.weights);
  stats.verification = verifier_.stats();
  stats.sizes_learnt = sizes_.measurements();
  notes_.AddTo(stats);
  stats.comparisons = inspector_.stats();
  stats.onednn_cache_capacity = theirs.capacity;
  stats.onednn_cache_set_by_host = theirs.set_by_host;
  stats.onednn_cache_undercuts_budget =
      theirs.set_by_host && theirs.capacity > 0 &&
      (stats.budget_bytes != kUnlimited ||
       stats.capacity < stats.onednn_cache_capacity);
  return stats;
}

void Runtime::ReportFileError(const absl::Status& error) const {
  device::Guard([&] {
    if (settings_.on_file_error) {
      settings_.on_file_error(error);
    } else {
      std::fputs(absl::StrCat("primcache: ", error.message(), "\n").c_str(),
                 stderr);
    }
    return absl::OkStatus();
  }).IgnoreError();
}

void Runtime::Close() {
  sizes_.Close();
  onednn_cache_.Close();
  store_.Clear();
  weights_.Clear();
}

Worker& Runtime::FindIdleWorker() {
  // So that a forked child's first call comes this way.
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { this_thread.runtime_id = 0; });
  NoteCaller();
  std::vector<ThreadRecord::Visit>& visits = ThreadRecord::Get().visits;
  auto visit = std::ranges::find(visits, id_, &ThreadRecord::Visit::runtime_id);
  if (visit == visits.end()) {
    std::erase_if(visits,
                  [](const auto& old) { return old.runtime.expired(); });
    visits.reserve(visits.size() + 1);
    visit = visits.insert(visits.end(), {id_, weak_from_this(), Hire()});
  }
  this_thread.runtime_id = id_;
  this_thread.worker = visit->worker;

  Worker* worker = visit->worker;
  for (; worker->busy_; worker = worker->inner_) {
    if (worker->inner_ == nullptr) worker->inner_ = Hire();
  }
  return *worker;
}

Worker* Runtime::Hire() {
  auto worker = std::make_unique<Worker>(store_, weights_,
                                         device::Handles::Of(*settings_.device),
                                         ThreadRecord::Get().token);
  Worker* const hired = worker.get();
  const process::Lock lock(workers_mutex_);
  workers_.emplace(hired, std::move(worker));
  return hired;
}

void Runtime::Dismiss(Worker& outermost) {
  for (Worker* worker = &outermost; worker != nullptr;) {
    process::Lock lock(workers_mutex_);
    const auto dismissed = workers_.extract(worker);
    lock.unlock();
    worker = worker->inner_;
  }
}

}  // namespace primcache::runtime
