// The one list of a signature's attributes. The key, the text form and the
// checks all walk it, so none of them can leave an attribute out.

#ifndef PRIMCACHE_SIGNATURE_FIELDS_H_
#define PRIMCACHE_SIGNATURE_FIELDS_H_

#include <bit>
#include <cstdint>

#include "primcache/signature.h"

namespace primcache {

enum class Field : uint8_t {
  kAlgorithm,
  kAlpha,
  kBeta,
  kEpsilon,
  kAxis,
  kGroups,
  kKernel,
  kStrides,
  kDilations,
  kPadBegin,
  kPadEnd,
  kScales,
  kActivation,
  kDirection,
  kMath,
};

// Calls visit(field, name, pointer to the member) for each attribute.
template <typename Visitor>
void ForEachField(Visitor&& visit) {
  visit(Field::kAlgorithm, "algorithm", &Signature::algorithm);
  visit(Field::kAlpha, "alpha", &Signature::alpha);
  visit(Field::kBeta, "beta", &Signature::beta);
  visit(Field::kEpsilon, "epsilon", &Signature::epsilon);
  visit(Field::kAxis, "axis", &Signature::axis);
  visit(Field::kGroups, "groups", &Signature::groups);
  visit(Field::kKernel, "kernel", &Signature::kernel);
  visit(Field::kStrides, "strides", &Signature::strides);
  visit(Field::kDilations, "dilations", &Signature::dilations);
  visit(Field::kPadBegin, "pad_begin", &Signature::pad_begin);
  visit(Field::kPadEnd, "pad_end", &Signature::pad_end);
  visit(Field::kScales, "scales", &Signature::scales);
  visit(Field::kActivation, "activation", &Signature::activation);
  visit(Field::kDirection, "direction", &Signature::direction);
  visit(Field::kMath, "math", &Signature::math);
}

template <typename T>
bool IsDefault(const Signature& signature, T Signature::* member) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(signature.*member) == 0;
  } else {
    static const auto* const defaults = new Signature();
    return signature.*member == defaults->*member;
  }
}

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_FIELDS_H_
