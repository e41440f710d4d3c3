#include "primcache/signature.h"

#include <algorithm>

#include "signature/key.h"

namespace primcache {

const TensorDesc* Signature::Find(Arg arg) const {
  for (const Operand& operand : operands) {
    if (operand.arg == arg) return &operand.desc;
  }
  return nullptr;
}

TensorDesc* Signature::Find(Arg arg) {
  return const_cast<TensorDesc*>(std::as_const(*this).Find(arg));
}

bool operator==(const Signature& a, const Signature& b) {
  return std::ranges::equal(Key(a).words(), Key(b).words());
}

bool IsOutput(Arg arg) {
  return arg == Arg::kDst || arg == Arg::kDstState || arg == Arg::kDstCell;
}

}  // namespace primcache
