// What a tensor description means: where its elements lie, how many bytes they
// span, and the one spelling that equivalent descriptions share.

#ifndef PRIMCACHE_SIGNATURE_LAYOUT_H_
#define PRIMCACHE_SIGNATURE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "primcache/tensor.h"

namespace primcache {

// oneDNN counts a dim in an int in many kernels.
inline constexpr int64_t kMaxDim = (int64_t{1} << 31) - 1;
// 256 TiB of one-byte elements: past any address space, far from overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// A format tag taken apart.
struct Blocking {
  struct Block {
    int dim = 0;
    int64_t size = 1;
    friend bool operator==(const Block&, const Block&) = default;
  };
  std::vector<int> order;     // The dims, outermost first.
  std::vector<Block> blocks;  // Inside those, outermost first.

  static absl::StatusOr<Blocking> Parse(std::string_view tag);
  std::string Tag() const;
  // The product of the blocks of `dim`.
  int64_t BlockSize(int dim) const;
  // How many blocks of `dim` it takes to hold `size` elements.
  int64_t OuterSize(int dim, int64_t size) const;
};

// Checks `desc` and rewrites it so that its layout is plain, a tag, strided or
// any, and plain wherever that says the same. A scalar becomes one element.
absl::Status Normalize(TensorDesc& desc);

// The rest take normalized descriptions.

int64_t ElementCount(const Dims& dims);
// For a plain or tagged layout.
Blocking BlockingOf(const TensorDesc& desc);
bool IsBlocked(const TensorDesc& desc);
// Of three dims or more, with dim 1 innermost and the rest in order.
bool IsChannelsLast(const TensorDesc& desc);
// For a layout without blocks.
Dims StridesOf(const TensorDesc& desc);
// `strides`, but each dim of size 1 steps over all that follows it.
Dims UsualStrides(const Dims& dims, Dims strides);
// From the first element to the end of the last, padding included.
size_t SpanBytes(const TensorDesc& desc);
// Whether two elements can share an address, as under a stride of 0.
bool OverlapsItself(const TensorDesc& desc);

// Puts dims of size 1 in front until `desc` has `rank` dims.
void ExpandRank(TensorDesc& desc, int rank);
// Splits dim 0 into (groups, the rest). `desc` has no blocks.
void SplitFirstDim(TensorDesc& desc, int64_t groups);

// "16x384".
std::string DimsText(const Dims& dims);

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_LAYOUT_H_
