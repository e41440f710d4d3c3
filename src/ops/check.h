// Checks a signature before oneDNN sees it, and the pieces that families build
// their own checks from.

#ifndef PRIMCACHE_OPS_CHECK_H_
#define PRIMCACHE_OPS_CHECK_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/types.h"
#include "ops/family.h"
#include "primcache/signature.h"
#include "signature/errors.h"
#include "signature/layout.h"

namespace primcache::ops {

// A signature in the one form that every spelling of the same op shares.
struct Canonical {
  Signature signature;
  // Where each of its operands stood in the caller's list.
  std::vector<int> positions;
};

// Errors name the cause but not the op.
absl::StatusOr<Canonical> Canonicalize(Signature signature);

// The dims that dst must have. Any dst that `op` has is ignored.
absl::StatusOr<Dims> ResultDims(Signature op);

bool IsEltwise(Algorithm algorithm);
bool IsBinary(Algorithm algorithm);
bool IsWeights(Arg arg);
// Every tensor that plays `arg`, in order.
std::vector<TensorDesc*> All(Signature& signature, Arg arg);
// Whether the op reads dst as well as writing it.
bool Accumulates(const Signature& signature);

// Channels-last, blocks of channels, or oneDNN's choice: the layouts that its
// own tests dwell on, besides the plain one.
bool IsImageLayout(const TensorDesc& desc);
// Such an image is as much channels-first as channels-last.
bool IsOnePixel(const Signature& signature, Arg arg);
// For the kernels that go by the layout of src, and take dst to be the same.
Trust TrustLikeLayouts(const Signature& signature, const Operand& operand);

// "src is 16x384".
std::string Shape(const Signature& signature, Arg arg);
// Passes if there is no such operand.
absl::Status ExpectDims(Signature& signature, Arg arg, const Dims& dims);
absl::Status ExpectType(const Signature& signature, Arg arg, DataType type);
absl::Status ExpectRank(const Signature& signature, Arg arg, int least,
                        int most);
absl::Status ExpectAlgorithm(const Signature& signature, Algorithm first,
                             Algorithm last, std::string_view enumerators);
absl::Status CheckEltwiseFunction(const PostOpDesc& function);
// Gives `desc` the rank of `target`, whose dims it must have or else 1.
absl::Status Broadcast(TensorDesc& desc, std::string_view name,
                       const Dims& target);
// Makes the axis non-negative.
absl::Status ResolveAxis(Signature& signature, int rank);

// Refuses Layout::Any(), which only Describe() takes.
absl::Status CheckLayoutsAreChosen(const Signature& signature);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_CHECK_H_
