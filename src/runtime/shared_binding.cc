#include "runtime/shared_binding.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "compose/share.h"
#include "primcache/custom.h"
#include "runtime/call.h"
#include "runtime/weights.h"
#include "signature/errors.h"

namespace primcache::runtime {
namespace {

using Loop = ops::SharedPlan::Loop;
using Step = ops::SharedPlan::Step;
using Position = absl::InlinedVector<int64_t, 4>;

// For a plan that has no piece to go by.
constexpr std::chrono::nanoseconds kLightCompile =
    std::chrono::microseconds(100);

bool Advance(Position& position, const Loop& loop) {
  for (size_t i = position.size(); i-- > 0; position[i] = 0) {
    if (++position[i] < loop.counts[i]) return true;
  }
  return false;
}

OpKind KindOf(const ops::SharedPlan::Piece& piece) {
  return static_cast<OpKind>(piece.key[0]);
}

}  // namespace

absl::StatusOr<store::Prepared> PreparePiece(
    Runtime& runtime, const ops::SharedPlan::Piece& piece,
    const ops::Target& target, bool evicts) {
  return PreparePlan(
      runtime, {piece.key, piece.hash}, target.threads, {.evicts = evicts},
      [&] { return ops::CompilePiece(piece.key, target, runtime.verifier()); });
}

SharedBinding::SharedBinding(Runtime& runtime, const ops::Plan& plan,
                             const std::vector<int>& positions,
                             const BufferRules& rules, bool stands_in)
    : Binding(runtime, plan, positions, rules),
      shared_(*plan.shared),
      pieces_(shared_.pieces.size()),
      stands_in_(stands_in) {
  indirect_ = true;
  for (const Loop& loop : shared_.loops) {
    for (const auto& [id, desc] : loop.steps[0].arguments)
      memories_.push_back(plan.target.engine->Wrap(desc, nullptr));
  }
  bytes = sizeof(*this) + memories_.size() * ops::kMemoryObjectBytes;
}

absl::Status SharedBinding::FindPieces(const CallState& state, Slots& fresh) {
  Runtime& runtime = state.runtime();
  store::FrontTable& front = state.worker().table();
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const ops::SharedPlan::Piece& piece = shared_.pieces[i];
    const store::KeyView view = {piece.key, piece.hash};
    if (const std::shared_ptr<store::Slot>* slot = front.Find(view))
        [[likely]] {
      pieces_[i] = static_cast<Binding*>(slot->get());
      front.log().Record(pieces_[i]->mark);
      continue;
    }
    const process::LongSection section;
    if (stands_in_)
      RETURN_IF_ERROR(
          PreparePiece(runtime, piece, plan().target, /*evicts=*/true)
              .status());
    // Pieces are the thread's, whatever its session.
    ASSIGN_OR_RETURN(store::Resolved resolved,
                     runtime.store().Resolve(
                         front,
                         {view,
                          view,
                          KindOf(piece),
                          {.thread = state.worker().thread(),
                           .on_behalf_of = this_thread.session}},
                         [&] {
                           return MakePlan(runtime, [&] {
                             return ops::CompilePiece(piece.key, plan().target,
                                                      runtime.verifier());
                           });
                         },
                         [&](const store::Value& value) {
                           return std::make_shared<Binding>(
                               runtime, CachedPlan::Of(value),
                               std::vector<int>(), BufferRules());
                         }));
    pieces_[i] = static_cast<Binding*>(
        fresh.emplace_back(std::move(resolved.slot)).get());
    TraceCacheBytes(runtime);
  }
  return absl::OkStatus();
}

absl::Status SharedBinding::PointPiecesAtWeights(const CallState& state,
                                                 const Buffer* buffers,
                                                 Slots& fresh) {
  // The weights are the second operand of a piece too.
  const Buffer operands[] = {{}, buffers[positions_[1]]};
  // Every piece must have the same version, though another thread may be
  // updating them.
  const Registration& weights = *operands[1].registration;
  for (SessionId version = 0; version != weights.current_id();) {
    version = weights.current_id();
    for (Binding* piece : pieces_)
      RETURN_IF_ERROR(
          piece->PointPacked(state.runtime(), state.worker(), operands, fresh));
  }
  return absl::OkStatus();
}

bool SharedBinding::HasEarnedItsOwn(Runtime& runtime) const {
  // The layers of one request repeat a shape that may never come again. So it
  // must have had more calls, the more shapes have got their own primitive
  // already.
  const uint64_t least_calls =
      std::min<uint64_t>(8 + 2 * runtime.notes().promotions, 256);
  return calls_ >= least_calls && time_ * shared_.loss >= compile_time_;
}

absl::Status SharedBinding::RunIndirectly(const CallState& state,
                                          const Buffer* buffers) {
  Runtime& runtime = state.runtime();
  const bool adapts = runtime.settings().shapes == Shapes::kAdaptive;
  const bool wants_own = stands_in_ || (adapts && HasEarnedItsOwn(runtime));
  std::optional<TypedKey> own;
  if (wants_own) {
    own.emplace(plan().signature, state.bits());
    if (!MayCompileLater(runtime, View(*own))) {
      // The slot lasts until the call ends, so its key does too.
      runtime.store().Erase(node->key.view());
      ++runtime.notes().promotions;
      return RunNew(state, key.view(), buffers, /*may_share=*/false);
    }
    ++runtime.notes().stand_in_calls;
  }
  Slots fresh;
  RETURN_IF_ERROR(FindPieces(state, fresh));
  std::unique_lock hold(state.worker().weights_table(), std::defer_lock);
  if (plan().signature.operands[1].registered) {
    hold.lock();
    RETURN_IF_ERROR(PointPiecesAtWeights(state, buffers, fresh));
  }
  const auto start = adapts ? std::chrono::steady_clock::now()
                            : std::chrono::steady_clock::time_point();
  absl::Status status = RunPointed(runtime, state.worker(), buffers);
  // A first call may be setting oneDNN up.
  if (adapts && calls_++ > 0) {
    time_ += std::chrono::steady_clock::now() - start;
    compile_time_ =
        pieces_.empty() ? kLightCompile : pieces_[0]->node->make_time;
  }
  // Afterwards, so that the compile does not slow this very call.
  if (own) runtime.CompileLater(plan(), own->Hash());
  return status;
}

absl::Status SharedBinding::Execute(Worker& worker, const Buffer* buffers) {
  // The pieces' own scratchpad comes first.
  size_t base = 0;
  for (const Binding* piece : pieces_)
    base =
        std::max(base, (piece->execution_.scratchpad_bytes() + 63) / 64 * 64);
  std::byte* const tiles =
      worker.ScratchpadOf(base + shared_.scratchpad_bytes).data() + base;
  const dnnl::memory* memory = memories_.data();
  absl::InlinedVector<Buffer, 8> operands;
  for (const Loop& loop : shared_.loops) {
    Position position(loop.counts.size());
    do {
      for (const Step& step : loop.steps) {
        operands.clear();
        for (const ops::Place& place : step.places) {
          const auto* const start =
              place.operand == ops::Place::kScratchpad
                  ? tiles
                  : static_cast<const std::byte*>(
                        buffers[positions_[place.operand]].data);
          operands.push_back(
              {start + std::inner_product(place.steps.begin(),
                                          place.steps.end(), position.begin(),
                                          static_cast<int64_t>(place.offset))});
        }
        if (step.piece < 0) {
          RETURN_IF_ERROR(worker.stream().Wait());
          void* const ends[] = {const_cast<void*>(operands[0].data),
                                const_cast<void*>(operands[1].data)};
          RETURN_IF_ERROR(step.host({ends, nullptr, worker.pool()}));
          continue;
        }
        Binding& piece = *pieces_[step.piece];
        piece.execution_.Point(operands.data());
        if (!step.arguments.empty()) {
          absl::InlinedVector<Argument, 4> arguments;
          for (const auto& [id, desc] : step.arguments) {
            memory->set_data_handle(
                const_cast<void*>(operands[arguments.size()].data));
            arguments.emplace_back(id, *memory++);
          }
          RETURN_IF_ERROR(piece.execution_.SetArguments(
              arguments, [](const Argument& given) { return given.memory; }));
        }
        RETURN_IF_ERROR(piece.Execute(worker, operands.data()));
      }
    } while (Advance(position, loop));
  }
  return absl::OkStatus();
}

}  // namespace primcache::runtime
