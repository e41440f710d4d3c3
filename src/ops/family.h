// All that primcache knows about one kind of op. Each family is defined in its
// own file and has a line in primcache/signature.h.

#ifndef PRIMCACHE_OPS_FAMILY_H_
#define PRIMCACHE_OPS_FAMILY_H_

#include <cstdint>
#include <initializer_list>

#include "absl/status/status.h"
#include "ops/values.h"
#include "primcache/signature.h"
#include "signature/fields.h"

namespace dnnl {
struct primitive_desc_base;
}  // namespace dnnl

namespace primcache::ops {

class Builder;

template <typename Enum>
class EnumSet {
 public:
  // A member that does not fit stops the compiler, at the shift.
  consteval EnumSet(std::initializer_list<Enum> members = {}) {
    for (Enum member : members)
      bits_ |= uint64_t{1} << static_cast<int>(member);
  }
  constexpr bool contains(Enum member) const {
    const auto index = static_cast<unsigned>(member);
    return index < 64 && (bits_ >> index & 1) != 0;
  }

  constexpr EnumSet operator|(EnumSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint64_t bits_ = 0;
};

// For softmax and the normalizations. oneDNN would take a scale for src too,
// but applies it to the result.
inline constexpr EnumSet<Arg> kDstScaleOnly = {Arg::kDstScale};
inline constexpr EnumSet<Arg> kActivationQuantization = {
    Arg::kSrcScale, Arg::kDstScale, Arg::kSrcZeroPoint, Arg::kDstZeroPoint};
// For the ops that multiply by weights.
inline constexpr EnumSet<Arg> kBiasAndQuantization =
    kActivationQuantization |
    EnumSet<Arg>{Arg::kBias, Arg::kWeightsScale, Arg::kWeightsZeroPoint};

// Whether an operand may stay in the caller's layout. oneDNN accepts some
// layouts and then computes garbage from them.
enum class Trust {
  kAnyLayout,
  // It must be plain, or in a layout that the kernel has chosen.
  kPlainOrChosen,
  kPlainOnly,
  // It must stay as it is.
  kThisLayout,
};

struct Family {
  EnumSet<Arg> required;
  EnumSet<Arg> optional = {};
  EnumSet<Arg> repeated = {};
  EnumSet<Field> fields = {};
  bool post_ops = false;
  // Whether dst may be the first src.
  bool in_place = false;
  // Whether it does so much work for each element that copying its tensors to
  // another layout beats a reference kernel.
  bool compute_bound = false;
  // Whether its kernels apply post-ops to one vector or one value at a time,
  // which is slower than another pass over a result that is still in cache.
  bool fuses_poorly = false;
  // Whether its second operand is repeated across dst, as a post-op's is.
  bool broadcasts_second = false;

  // Checks shapes and attributes, and fills in defaults. It may assume that
  // the right operands are there, each normalized.
  absl::Status (*check)(Signature&);
  // For a checked signature with something to write. Throws dnnl::error.
  dnnl::primitive_desc_base (*describe)(const Signature&, Builder&);
  // One element of an output before the post-ops, by plain loops.
  double (*formula)(Values&, Arg output, const Index&);
  // Works out again the sizes that follow from others, once those have changed.
  // Null where sizes are only ever equal to each other, or 1.
  void (*refit)(Signature&) = nullptr;

  // What is known to go wrong; trials are for the rest. The tests named
  // "KnownTrap" hold examples. Either may be null.
  // For src, dst or weights.
  Trust (*trusts_layout)(const Signature&, const Operand&) = nullptr;
  // For a CPU kernel that no layout makes right, given the operands as staged.
  bool (*distrusts)(const Signature&,
                    const dnnl::primitive_desc_base&) = nullptr;
};

#define PRIMCACHE_FAMILY(kind, name) extern const Family kind;
PRIMCACHE_TYPED_OPS(PRIMCACHE_FAMILY)
#undef PRIMCACHE_FAMILY

// Whether the kernel repeats `operand`, which is an element of `op`, across
// dst.
bool IsBroadcast(const Signature& op, const Operand& operand);

// Null for a kind that has no typed op.
const Family* FamilyOf(OpKind kind);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_FAMILY_H_
