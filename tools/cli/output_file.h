// Files that the tool writes.

#ifndef PRIMCACHE_CLI_OUTPUT_FILE_H_
#define PRIMCACHE_CLI_OUTPUT_FILE_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace primcache::cli {

// To standard output for "-". A failure leaves a file that was there as it was.
absl::Status WriteOutput(const std::string& path, std::string_view text);

// These two find a mistake before the work, and not after it.
absl::Status CheckIsNoInput(const std::string& path,
                            std::span<const std::string> inputs);
absl::Status CheckWritable(const std::string& path);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_OUTPUT_FILE_H_
