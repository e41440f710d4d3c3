// A program whose standard output is read through a pipe.

#ifndef PRIMCACHE_CLI_RUN_CHILD_H_
#define PRIMCACHE_CLI_RUN_CHILD_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace primcache::cli {

// Runs `command`, found on the PATH, and returns its exit status: 128 and the
// signal's number if a signal ended it. `on_output` gets its output in pieces,
// and an empty piece when it pauses. Meanwhile a signal to this process goes
// to the program, once. What its children print after it has ended is written
// to the file `passed`.
absl::StatusOr<int> RunChild(
    const std::vector<std::string>& command, int passed,
    absl::FunctionRef<void(std::string_view)> on_output);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RUN_CHILD_H_
