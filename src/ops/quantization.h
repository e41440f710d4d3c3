// Scales and zero points. Their shapes say how they apply, and oneDNN's masks
// and groups are worked out from those.

#ifndef PRIMCACHE_OPS_QUANTIZATION_H_
#define PRIMCACHE_OPS_QUANTIZATION_H_

#include <optional>

#include "absl/status/status.h"
#include "ops/values.h"
#include "primcache/signature.h"

namespace dnnl {
struct primitive_attr;
}  // namespace dnnl

namespace primcache::ops {

bool IsScale(Arg arg);
// The operand that a scale or a zero point is for; nothing for other operands.
std::optional<Arg> QuantizedArg(Arg arg);

// Gives each scale and zero point one element, or the rank of its tensor.
absl::Status CheckQuantization(Signature& signature);

// Adds `parameter` of the checked `op` to `attributes`, for the tensor that is
// oneDNN's argument `target_id`. Returns the parameter's own argument ID.
int SetQuantization(const Signature& op, const Operand& parameter,
                    int target_id, dnnl::primitive_attr& attributes);

// For a matmul, an inner product or a convolution whose shapes have been
// checked. Passes if it has no algorithm.
absl::Status CheckDynamicInt8(Signature& op);
// Whether oneDNN adds pairs of int8 products in 16 bits on this CPU, as it does
// on x86 without VNNI.
bool Int8Saturates();
// For an op with weights: whether that can spoil its result, and whether they
// are halved.
bool MaySaturate(const Signature& op);
bool HalvesWeights(const Signature& op);
// Whether it multiplies integers into s32, with no scale and no post-op.
bool GivesWholeSums(const Signature& op);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_QUANTIZATION_H_
