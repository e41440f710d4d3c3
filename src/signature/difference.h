// How one signature differs from another, for people.

#ifndef PRIMCACHE_SIGNATURE_DIFFERENCE_H_
#define PRIMCACHE_SIGNATURE_DIFFERENCE_H_

#include <string>
#include <vector>

#include "primcache/signature.h"

namespace primcache {

// Such as "src dim 0: 127, was 128". Empty if they are the same.
std::vector<std::string> Differences(const Signature& now,
                                     const Signature& was);

}  // namespace primcache

#endif  // PRIMCACHE_SIGNATURE_DIFFERENCE_H_
