// `primcache top`.

#ifndef PRIMCACHE_CLI_TOP_TOP_H_
#define PRIMCACHE_CLI_TOP_TOP_H_

#include <string>

#include "absl/status/status.h"

namespace primcache::cli {

// Follows the snapshot at `path` until the user quits. With `once`, or without
// a terminal, it prints one view.
absl::Status Top(const std::string& path, bool once);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_TOP_TOP_H_
