// `primcache run`.

#ifndef PRIMCACHE_CLI_RUN_RUN_H_
#define PRIMCACHE_CLI_RUN_RUN_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace primcache::cli {

struct RunOptions {
  std::vector<std::string> command;
  // Where to save the log too, if anywhere.
  std::string log;
  bool json = false;
};

// Sets `exit_status` to the program's or, as a shell does, to 127 or 126 if it
// is not found or cannot be run.
absl::Status Run(const RunOptions& options, int& exit_status);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_RUN_RUN_H_
