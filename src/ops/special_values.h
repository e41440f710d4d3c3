// Where oneDNN's CPU kernels lose a NaN or an infinity that PyTorch keeps. They
// take maxima with an instruction that drops NaNs, and start them from the
// lowest finite float.

#ifndef PRIMCACHE_OPS_SPECIAL_VALUES_H_
#define PRIMCACHE_OPS_SPECIAL_VALUES_H_

#include "primcache/signature.h"

namespace primcache::ops {

// Both take a canonical op.

// Whether they would, even without the post-ops.
bool LosesSpecialValues(const Signature& op);
// How many post-ops come before the first in which they would.
int FaithfulPostOps(const Signature& op);

}  // namespace primcache::ops

#endif  // PRIMCACHE_OPS_SPECIAL_VALUES_H_
