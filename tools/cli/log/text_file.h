// The text of a file or of standard input, plain or compressed, in UTF-8 or
// UTF-16. Memory use does not grow with the file.

#ifndef PRIMCACHE_CLI_LOG_TEXT_FILE_H_
#define PRIMCACHE_CLI_LOG_TEXT_FILE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cli/log/byte_source.h"

namespace primcache::cli {

// A longer line comes in pieces of at least this size, under one number.
inline constexpr size_t kMaxLineBytes = size_t{4} << 20;

class TextFile {
 public:
  explicit TextFile(const std::string& path);
  ~TextFile();

  const std::string& path() const { return path_; }

  // The next stretch of text, or an empty one at the end or on an error.
  std::string_view Peek();
  std::string_view Take();
  // Calls `visit` with each line, without its "\n", and its number from 1.
  absl::Status ForEachLine(
      absl::FunctionRef<void(std::string_view line, size_t number)> visit);

  // Why the text has ended, if it has. A compressed file that is cut short
  // gives the text that it has, and DataLoss.
  absl::Status status() const;

 private:
  struct State;
  const std::string path_;
  const std::unique_ptr<State> state_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_TEXT_FILE_H_
