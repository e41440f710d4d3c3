// What a signature demands of the caller's buffers. oneDNN checks none of it:
// it overruns a short buffer and computes garbage from overlapping ones.

#ifndef PRIMCACHE_RUNTIME_BUFFER_RULES_H_
#define PRIMCACHE_RUNTIME_BUFFER_RULES_H_

#include <cstddef>
#include <cstdint>

#include <memory>
#include "absl/container/fixed_array.h"
#include "absl/status/status.h"
#include "ops/check.h"
#include "primcache/execute.h"
#include "signature/overlap.h"

namespace primcache::runtime {

// In both methods, `buffers` has one for each operand, in the caller's order.
class BufferRules {
 public:
  // `alignment` is the engine's.
  BufferRules(const ops::Canonical& op, size_t alignment);
  // Accepts anything.
  BufferRules() : sizes_(0), pairs_(0) {}

  bool Accept(const Buffer* buffers) const {
    const Buffer* buffer = buffers;
    for (const Size& size : sizes_) {
      if (!size.Accepts(*buffer++)) [[unlikely]] {
        return false;
      }
    }
    for (const Pair& pair : pairs_) {
      if (!pair.Accepts(buffers)) [[unlikely]] {
        return false;
      }
    }
    return true;
  }

  // Why Accept() is false.
  absl::Status Explain(const Buffer* buffers) const;

 private:
  static uintptr_t Address(const Buffer& buffer) {
    return reinterpret_cast<uintptr_t>(buffer.data);
  }

  struct Size {
    bool Accepts(const Buffer& buffer) const {
      const size_t given = buffer.data != nullptr ? buffer.bytes : 0;
      if (given < bytes) [[unlikely]] {
        return false;
      }
      return (Address(buffer) & alignment_mask) == 0;
    }
    size_t bytes = 0;
    uint8_t alignment_mask = 0;
    Arg arg = Arg::kSrc;
  };

  // An output and another tensor.
  using Views = std::pair<TensorDesc, TensorDesc>;
  struct Pair {
    bool Accepts(const Buffer* buffers) const {
      const uintptr_t distance =
          Address(buffers[output]) - Address(buffers[other]);
      if (distance + before > width) [[likely]] {
        return true;
      }
      if (distance == 0) return in_place;
      return views != nullptr && !ShareAByte(views->second, views->first,
                                             static_cast<int64_t>(distance));
    }
    // They overlap if the output starts at most `width` bytes after the place
    // that is `before` bytes ahead of the other.
    size_t before;
    size_t width;
    uint16_t output;
    uint16_t other;
    bool in_place;
    // Set if either has gaps. Such views, like two ranges of one matrix's
    // columns, can interleave without touching.
    std::shared_ptr<const Views> views;
  };

  using Sizes = absl::FixedArray<Size, 4>;
  using Pairs = absl::FixedArray<Pair, 3>;
  static Sizes SizesOf(const ops::Canonical& op, size_t alignment);
  static Pairs PairsOf(const ops::Canonical& op, const Sizes& sizes);

  const Sizes sizes_;
  const Pairs pairs_;
};

}  // namespace primcache::runtime

#endif  // PRIMCACHE_RUNTIME_BUFFER_RULES_H_
