// `primcache footprint`: the resident memory of compiled primitives on this
// machine, beside the library's estimates.

#ifndef PRIMCACHE_CLI_FOOTPRINT_H_
#define PRIMCACHE_CLI_FOOTPRINT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace primcache::cli {

struct FootprintOptions {
  // Verbose logs whose ops to measure; none for a built-in set.
  std::vector<std::string> files;
  bool json = false;
};

absl::Status Footprint(const FootprintOptions& options);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_FOOTPRINT_H_
