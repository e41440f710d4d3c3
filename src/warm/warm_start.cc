#include "warm/warm_start.h"

#include <ranges>
#include <utility>

#include "compose/share.h"
#include "device/handles.h"
#include "ops/check.h"
#include "process/exit.h"
#include "runtime/cached.h"
#include "runtime/shared_binding.h"
#include "runtime/weights.h"
#include "signature/errors.h"
#include "tbb/parallel_for.h"
#include "tbb/task_arena.h"

namespace primcache::runtime {
namespace {

constexpr int kMostThreads = 4096;

// A forked child may have inherited TBB's locks without their holders.
bool MayUseTbb() { return process::Generation() == 0; }

// Whether the canonical `op` can have come from a call with these `weights`.
bool Supplies(const Weights& weights, const Signature& op, int operand) {
  Signature call = op;
  call.operands[operand].desc = weights.desc();
  const absl::StatusOr<ops::Canonical> canonical = ops::Canonicalize(call);
  return weights.buffer().registration != nullptr &&
         weights.data() != nullptr && canonical.ok() &&
         canonical->signature == op &&
         weights.bytes() >= SpanBytes(op.operands[operand].desc);
}

}  // namespace

Manifest ManifestOf(Runtime& runtime) {
  Manifest manifest;
  for (const store::Listed& listed : runtime.store().List()) {
    const CachedPlan* cached = CachedPlan::In(*listed.node);
    if (cached != nullptr && !cached->plan.is_piece &&
        cached->plan.signature.kind != OpKind::kCustom)
      manifest.Add(cached->plan.signature, listed.uses);
  }
  return manifest;
}

WarmStart::WarmStart(Runtime& runtime, const Manifest& manifest,
                     WarmOptions options)
    : runtime_(runtime),
      entries_(manifest.entries()),
      options_(std::move(options)),
      nodes_(entries_.size()) {
  target_ = {runtime.engine(), options_.op_threads, ops::DefaultMathMode()};
  if (target_.threads == 0)
    target_.threads = device::Team(runtime.pool()).size();
  progress_.total = entries_.size();
  process::NoteBackgroundWork();
  thread_ = std::thread([this] {
    absl::Status status = device::Guard([&] { return Run(); });
    const process::Lock lock(mutex_);
    status_ = std::move(status);
    progress_.finished = true;
    finished_.notify_all();
  });
}

WarmStart::~WarmStart() {
  Cancel();
  thread_.join();
}

WarmProgress WarmStart::progress() const {
  const process::Lock lock(mutex_);
  return progress_;
}

absl::StatusOr<WarmProgress> WarmStart::Wait() {
  process::Lock lock(mutex_);
  while (!progress_.finished) finished_.wait(lock);
  RETURN_IF_ERROR(status_);
  return progress_;
}

bool WarmStart::Stopped() const {
  return cancelled_ || runtime_.closed() ||
         !process::MayWorkInBackground().ok();
}

absl::Status WarmStart::Run() {
  for (int count : {options_.op_threads, options_.compilers}) {
    if (count < 0 || count > kMostThreads)
      return Invalid("a count of threads is ", count, " but must be from 0 to ",
                     kMostThreads);
  }
  RETURN_IF_ERROR(target_.engine->CheckUsable());
  CompileAll();
  // So that the coldest is the first to be evicted.
  for (const auto& weak : std::views::join(std::views::reverse(nodes_))) {
    if (const auto node = weak.lock()) runtime_.store().Peek(node->key.view());
  }
  RETURN_IF_ERROR(PackWeights());
  const WarmProgress now = progress();
  if (now.compiled + now.already_cached + now.failed + now.no_room == now.total)
    return absl::OkStatus();
  return absl::CancelledError("it was cancelled");
}

void WarmStart::CompileAll() {
  // Each compiler takes the hottest op that is left.
  std::atomic<size_t> next{0};
  const auto work = [&](int /*compiler*/) {
    for (size_t index = 0; !Stopped() && (index = next++) < entries_.size();)
      Compile(index);
  };
  if (options_.compilers == 1 || !MayUseTbb()) return work(0);
#ifdef __SANITIZE_THREAD__
  // TSan cannot see how a prebuilt TBB hands work over, and would report races.
  const std::jthread second(work, 1);
  work(0);
#else
  tbb::task_arena arena(options_.compilers > 0 ? options_.compilers
                                               : tbb::task_arena::automatic);
  arena.execute([&] {
    tbb::parallel_for(0, arena.max_concurrency(), work,
                      tbb::static_partitioner());
  });
#endif
}

absl::StatusOr<store::Prepared> WarmStart::Prepare(const Signature& op,
                                                   Nodes& nodes) {
  const process::LongSection section;
  RETURN_IF_ERROR(process::MayWorkInBackground());
  const Settings& settings = runtime_.settings();
  const bool exact = settings.shapes == Shapes::kExact;
  const bool product =
      op.kind == OpKind::kMatmul || op.kind == OpKind::kInnerProduct;
  absl::StatusOr<ops::SharedPlan> shared;
  if (!exact || (settings.compile_in_background && product))
    shared =
        ops::Share(op, target_, runtime_.verifier(), ops::Sharing::kToWarm);
  // A plan with no pieces has no node, though it does not lack room.
  store::Prepared all = {.node = nullptr, .cleared = true};
  for (size_t i = 0; shared.ok() && i < shared->pieces.size(); ++i) {
    const bool made = all.made;
    ASSIGN_OR_RETURN(all, PreparePiece(runtime_, shared->pieces[i], target_,
                                       /*evicts=*/false));
    all.made |= made;
    if (all.node == nullptr) break;
    nodes.push_back(all.node);
  }
  if (shared.ok() && !exact) return all;
  ASSIGN_OR_RETURN(all, CompileAhead(runtime_, op, target_, {.evicts = false}));
  nodes.push_back(all.node);
  return all;
}

void WarmStart::Compile(size_t index) {
  const absl::StatusOr<store::Prepared> prepared =
      device::Guard([&]() -> absl::StatusOr<store::Prepared> {
        if (full_) return store::Prepared{};
        ASSIGN_OR_RETURN(const ops::Canonical op,
                         ops::Canonicalize(entries_[index].signature));
        RETURN_IF_ERROR(ops::CheckLayoutsAreChosen(op.signature));
        return Prepare(op.signature, nodes_[index]);
      });
  if (!prepared.ok() && Stopped()) return;

  const process::Lock in_turn(reporting_);
  process::Lock lock(mutex_);
  if (!prepared.ok()) {
    ++progress_.failed;
    progress_.first_failure.Update(
        About(Name(entries_[index].signature.kind), prepared.status()));
  } else if (prepared->node == nullptr && !prepared->cleared) {
    ++progress_.no_room;
    full_ = true;
  } else {
    ++(prepared->made ? progress_.compiled : progress_.already_cached);
  }
  const WarmProgress now = progress_;
  lock.unlock();
  if (options_.on_progress) options_.on_progress(now);
}

absl::Status WarmStart::PackWeights() {
  if (options_.weights.empty()) return absl::OkStatus();
  const StreamScope scope(
      device::Handles::Wrap(device::Stream::Make(target_.engine)));
  const Lease lease(runtime_);
  const device::Team team(lease.worker().stream().pool(), 1);
  for (const auto& weak : std::views::join(nodes_)) {
    const std::shared_ptr<const store::Node> node = weak.lock();
    const process::LongSection section;
    if (node == nullptr || Stopped()) continue;
    const ops::Plan& plan = CachedPlan::Of(*node->value);
    for (const ops::Plan::Memory& memory : plan.memories) {
      if (memory.source != ops::Plan::Memory::Source::kPacked) continue;
      for (const Weights& weights : options_.weights) {
        if (!Supplies(weights, plan.signature, memory.operand)) continue;
        const std::lock_guard hold(lease.worker().weights_table());
        RETURN_IF_ERROR(Pack(runtime_, lease.worker(),
                             *weights.buffer().registration, memory.packing)
                            .status());
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace primcache::runtime
