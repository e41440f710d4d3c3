// The form of an op is its signature without the sizes: its kind, types,
// layouts and attributes, and which of its dims are 1. Ops of one form take the
// same paths through a kernel, so what is learnt of one is taken to hold for
// all.

#ifndef PRIMCACHE_VERIFY_FORM_H_
#define PRIMCACHE_VERIFY_FORM_H_

#include <cstdint>
#include <optional>
#include <string>

#include "plan/plan.h"
#include "primcache/signature.h"

namespace primcache::verify {

// Bytes that are equal for two canonical ops if their forms are.
std::string FormOf(const Signature& op, const plan::Target& target);

// An op of the same form whose tensors have at most `elements` in all, if one
// can be found. Each size keeps its remainder by a power of two, so that a
// kernel meets the same tails.
std::optional<Signature> Shrunk(const Signature& op, const plan::Target& target,
                                int64_t elements);

}  // namespace primcache::verify

#endif  // PRIMCACHE_VERIFY_FORM_H_
