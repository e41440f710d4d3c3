// The lines of a file or of standard input, plain or gzipped, in UTF-8 or
// UTF-16. Memory use does not grow with the file.

#ifndef PRIMCACHE_CLI_LOG_LINE_READER_H_
#define PRIMCACHE_CLI_LOG_LINE_READER_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace primcache::cli {

// A longer line comes in pieces of at least this size, under one number.
inline constexpr size_t kMaxLineBytes = size_t{4} << 20;

// "standard input" for "-".
std::string DisplayName(const std::string& path);

// Calls `visit` with each line, without its "\n", and its number from 1.
// A gzip file that is cut short gives the lines it has and a DataLoss status.
absl::Status ForEachLine(
    const std::string& path,
    absl::FunctionRef<void(std::string_view line, size_t number)> visit);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_LINE_READER_H_
