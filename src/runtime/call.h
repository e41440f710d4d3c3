// The path of every typed op: key, look-up, check, bind, execute.
//
// A model runs its ops in the same order every time. So a typed call is first
// compared, argument by argument, with the op that came next last time. Only if
// that is another op is a key written and hashed.

#ifndef PRIMCACHE_RUNTIME_CALL_H_
#define PRIMCACHE_RUNTIME_CALL_H_

#include <span>
#include <type_traits>
#include <vector>

#include "absl/status/status.h"
#include "device/guard.h"
#include "primcache/execute.h"
#include "primcache/ops.h"
#include "runtime/binding.h"
#include "runtime/call_state.h"
#include "signature/key.h"

namespace primcache::runtime {

// Why a call needs a plan.
enum class Sharing {
  kFirst,
  // Its shared plan has earned it one of its own.
  kPromoted,
  // A primitive of its last plan was wrong.
  kAgain,
};

// Errors from these two do not name the op.

// Runs the op of a slot that was found.
absl::Status RunHit(const CallState& state, store::Slot& slot,
                    const Buffer* buffers);
// Runs an op that has no slot under its complete `key`.
absl::Status RunNew(const CallState& state, store::KeyView key,
                    const Buffer* buffers, Sharing sharing = Sharing::kFirst);

// A typed call's arguments. They go to `Encoder`, and their buffers to a list.
template <typename Encoder>
class Call {
 public:
  Call(Encoder& encoder, std::span<Buffer> room)
      : encoder_(encoder), room_(room) {}

  // Both leave a tensor that is not present out of a key. No key that is cached
  // lacks one that is required, so a matcher need not ask.
  [[gnu::always_inline]] void Add(Arg arg, const ConstTensor& tensor) {
    if (std::is_same_v<Encoder, KeyMatcher> || tensor.present())
      AddPresent(arg, tensor);
  }
  [[gnu::always_inline]] void AddOptional(Arg arg, const ConstTensor& tensor) {
    if (tensor.present()) [[unlikely]] {
      AddPresent(arg, tensor);
    }
  }
  [[gnu::always_inline]] void AddPresent(Arg arg, const ConstTensor& tensor) {
    const Buffer& buffer = tensor.buffer();
    encoder_.AddOperand(arg, tensor.desc(), buffer.registration != nullptr);
    if (count_ < room_.size()) [[likely]] {
      room_[count_] = buffer;
    }
    ++count_;
  }

  [[gnu::always_inline]] void Add(const PostOps& post_ops) {
    for (const PostOp& post_op : post_ops) {
      encoder_.AddPostOp(post_op.desc());
      AddOptional(Arg::kPostOp, post_op.operand());
    }
  }

  template <typename T>
  [[gnu::always_inline]] void Set(Field field, const T& value) {
    encoder_.AddField(field, value);
  }

  // It may exceed the room, and then the list is cut short.
  size_t count() const { return count_; }

 private:
  Encoder& encoder_;
  const std::span<Buffer> room_;
  size_t count_ = 0;
};

// Enough for all but a long list of sources or post-ops.
union UsualBuffers {
  UsualBuffers() {}  // Left uninitialised.
  Buffer list[24];
};

template <typename Describe>
[[gnu::noinline]] absl::Status RunUnexpected(const CallState& state,
                                             OpKind kind, Describe describe) {
  UsualBuffers usual;
  std::vector<Buffer> many;
  for (std::span<Buffer> room = usual.list;; room = many) {
    Key key(kind);
    Call call(key, room);
    describe(call);
    if (call.count() > room.size()) {
      many.resize(call.count());
      continue;
    }
    state.Complete(key);
    store::Slot* const slot = state.worker().table().FindAndFollow(View(key));
    return slot != nullptr ? RunHit(state, *slot, room.data())
                           : RunNew(state, View(key), room.data());
  }
}

template <typename Describe>
[[gnu::always_inline]] inline absl::Status RunDescribed(
    Runtime& runtime, OpKind kind, Describe& describe) try {
  if (!runtime.Usable()) [[unlikely]] {
    return runtime.status();
  }
  const CallState state(runtime);
  store::FrontTable& table = state.worker().table();
  if (store::Slot* const expected = table.Expected()) [[likely]] {
    UsualBuffers usual;
    KeyMatcher matcher(expected->key.view().words.data(), kind);
    Call call(matcher, usual.list);
    describe(call);
    state.Complete(matcher);
    if (matcher.matches() && call.count() <= std::size(usual.list)) [[likely]] {
      table.Confirm(*expected);
      return RunHit(state, *expected, usual.list);
    }
  }
  return RunUnexpected(state, kind, describe);
} catch (...) {
  return device::CurrentExceptionStatus();
}

void NameOp(OpKind kind, absl::Status& status);

// Runs the op that `describe` adds to a Call of either sort.
template <typename Describe>
[[gnu::always_inline]] inline absl::Status RunTyped(Context& context,
                                                    OpKind kind,
                                                    Describe describe) {
  absl::Status status = RunDescribed(Runtime::Of(context), kind, describe);
  if (!status.ok()) [[unlikely]] {
    NameOp(kind, status);
  }
  return status;
}

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_CALL_H_
