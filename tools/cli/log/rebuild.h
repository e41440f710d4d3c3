// Rebuilds the op that a verbose line describes. A line is not lossless: it
// rounds floats and hides some attributes, which get usual values.

#ifndef PRIMCACHE_CLI_LOG_REBUILD_H_
#define PRIMCACHE_CLI_LOG_REBUILD_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/log/verbose_line.h"
#include "primcache/signature.h"

namespace primcache::cli {

struct RebuiltOp {
  Signature signature;
  // For each operand, whether its layout was oneDNN's own choice.
  std::vector<bool> chosen;
  // For the user, if the op is not quite the one that was logged.
  std::string change = {};
};

// With kNearest every float is f32, which any CPU computes in.
enum class Types { kLogged, kNearest };

// An error's message is a short reason, the same for lines of the same sort.
absl::StatusOr<RebuiltOp> Rebuild(const VerboseLine& line,
                                  Types types = Types::kLogged);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_REBUILD_H_
