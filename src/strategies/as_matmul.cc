// An inner product over features, as a matmul. oneDNN's own only wraps one, at
// twice the size.

#include "strategies/matrices.h"

namespace primcache::strategies::as_matmul {
namespace {

absl::StatusOr<Offer> OfferAsMatmul(const Request& request) {
  // Only a CPU's kernels have been measured.
  if (request.op.kind != OpKind::kInnerProduct || !request.target.is_cpu())
    return NotMine();
  const std::optional<Signature> matmul = AsMatrixProduct(request.op);
  if (!matmul) return NotMine();
  return Offer{0.99, [=](const Request& asked, Plan& plan) {
                 return AddPart(asked, *matmul, OwnPlaces(asked.op), plan);
               }};
}

}  // namespace

extern const Strategy kStrategy = {"as_matmul", Strategy::kExact, 0.99,
                                   OfferAsMatmul};

}  // namespace primcache::strategies::as_matmul
