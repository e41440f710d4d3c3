// `primcache diff`.

#ifndef PRIMCACHE_CLI_DIFF_H_
#define PRIMCACHE_CLI_DIFF_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"

namespace primcache::cli {

struct DiffOptions {
  std::string before;
  std::string after;
  size_t top = 10;
  bool json = false;
};

absl::Status Diff(const DiffOptions& options);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_DIFF_H_
