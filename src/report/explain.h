// Why a call missed, in a few words.

#ifndef PRIMCACHE_REPORT_EXPLAIN_H_
#define PRIMCACHE_REPORT_EXPLAIN_H_

#include <span>
#include <string>

#include "store/store.h"

namespace primcache::report {

// The op that a key is for: its signature, or "custom".
std::string OpOf(std::span<const uint64_t> key);

// A new op is explained by the nearest of those in `cached` that came before.
std::string Explain(const store::Miss& miss,
                    std::span<const store::Listed> cached);

}  // namespace primcache::report

#endif  // PRIMCACHE_REPORT_EXPLAIN_H_
