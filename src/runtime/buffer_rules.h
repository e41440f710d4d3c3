// What a signature demands of the caller's buffers. oneDNN checks none of it:
// it overruns a short buffer and computes garbage from overlapping ones.

#ifndef PRIMCACHE_RUNTIME_BUFFER_RULES_H_
#define PRIMCACHE_RUNTIME_BUFFER_RULES_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "ops/check.h"
#include "primcache/execute.h"

namespace primcache::runtime {

// In both methods, `buffers` has one for each operand, in the caller's order.
class BufferRules {
 public:
  explicit BufferRules(const ops::Canonical& op);

  bool Accept(const Buffer* buffers) const {
    bool accepted = true;
    for (const Size& size : sizes_) accepted &= size.Accepts(*buffers++);
    buffers -= sizes_.size();
    for (const Pair& pair : pairs_) accepted &= pair.Accepts(buffers);
    return accepted;
  }

  // Why Accept() is false.
  absl::Status Explain(const Buffer* buffers) const;

 private:
  static uintptr_t Address(const Buffer& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.data);
  }

  struct Size {
    bool Accepts(const Buffer& buffer) const {
      if ((buffer.registration != nullptr) != registered) return false;
      return bytes == 0 || (buffer.bytes >= bytes && buffer.data != nullptr &&
                            (Address(buffer) & alignment_mask) == 0);
    }
    size_t bytes = 0;
    uint8_t alignment_mask = 0;
    Arg arg = Arg::kSrc;
    bool registered = false;
  };

  // An output and another tensor.
  struct Pair {
    bool Accepts(const Buffer* buffers) const {
      const uintptr_t a = Address(buffers[output]);
      const uintptr_t b = Address(buffers[other]);
      return a == b ? in_place : a - b >= other_bytes && b - a >= output_bytes;
    }
    size_t output_bytes;
    size_t other_bytes;
    int output;
    int other;
    bool in_place;
  };

  absl::InlinedVector<Size, 4> sizes_;
  absl::InlinedVector<Pair, 3> pairs_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BUFFER_RULES_H_
