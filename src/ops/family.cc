#include "ops/family.h"

#include <iterator>

namespace primcache::ops {

const Family* FamilyOf(OpKind kind) {
#define PRIMCACHE_ADDRESS(kind, name) \
  &kind,  // NOLINT(bugprone-macro-parentheses)
  static constexpr const Family* kFamilies[] = {
      nullptr, PRIMCACHE_TYPED_OPS(PRIMCACHE_ADDRESS)};
  static_assert(std::size(kFamilies) <= kMaxOpKinds);
  const auto index = static_cast<size_t>(kind);
  return index < std::size(kFamilies) ? kFamilies[index] : nullptr;
}

bool IsBroadcast(const Signature& op, const Operand& operand) {
  return operand.arg == Arg::kPostOp ||
         (FamilyOf(op.kind)->broadcasts_second && &operand == &op.operands[1]);
}

}  // namespace primcache::ops
