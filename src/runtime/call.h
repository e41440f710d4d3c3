// The path of every typed op: key, look-up, check, bind, execute.

#ifndef PRIMCACHE_RUNTIME_CALL_H_
#define PRIMCACHE_RUNTIME_CALL_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "device/guard.h"
#include "primcache/execute.h"
#include "primcache/ops.h"
#include "signature/errors.h"
#include "signature/key.h"

namespace primcache::runtime {

// Runs the signature in `key`, which it adds to. Errors do not name the op.
absl::Status Run(Context& context, Key& key, const Buffer* buffers);

// A typed call's arguments, written as a key and a list of buffers.
class Call {
 public:
  // Has `describe` fill in a call, and runs it.
  template <typename Describe>
  [[gnu::always_inline]] static absl::Status Make(Context& context, OpKind kind,
                                                  Describe describe) {
    absl::Status status = device::Guard([&] {
      Call call(kind);
      describe(call);
      return Run(context, call.key_, call.buffers_);
    });
    if (status.ok()) [[likely]] {
      return status;
    }
    return About(Name(kind), status);
  }

  // Leaves out a tensor that is not present.
  void Add(Arg arg, const ConstTensor& tensor) {
    if (tensor.present()) AddPresent(arg, tensor);
  }
  void AddPresent(Arg arg, const ConstTensor& tensor) {
    key_.AddOperand(arg, tensor.desc(),
                    tensor.buffer().registration != nullptr);
    if (count_ >= kInlineBuffers) [[unlikely]] {
      Spill();
    }
    buffers_[count_++] = tensor.buffer();
  }

  void Add(const PostOps& post_ops) {
    for (const PostOp& post_op : post_ops) {
      key_.AddPostOp(post_op.desc());
      Add(Arg::kPostOp, post_op.operand());
    }
  }

  template <typename T>
  void Set(Field field, const T& value) {
    key_.AddField(field, value);
  }

 private:
  static constexpr uint32_t kInlineBuffers = 24;

  explicit Call(OpKind kind) : key_(kind) {}
  // Makes room for one more buffer, on the heap.
  void Spill();

  Key key_;
  Buffer* buffers_ = inline_;
  uint32_t count_ = 0;
  std::vector<Buffer> spilled_;
  union {  // Left uninitialised.
    Buffer inline_[kInlineBuffers];
  };
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_CALL_H_
