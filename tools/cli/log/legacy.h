// Verbose lines from before oneDNN 2.2, and gemm_api lines, respelled as others
// are.

#ifndef PRIMCACHE_CLI_LOG_LEGACY_H_
#define PRIMCACHE_CLI_LOG_LEGACY_H_

#include <string>

#include "cli/log/verbose_line.h"

namespace primcache::cli {

// Any other line is left as it is. Throws Unsupported.
class ModernLine : public VerboseLine {
 public:
  explicit ModernLine(const VerboseLine& line);
  ModernLine(const ModernLine&) = delete;
  ModernLine& operator=(const ModernLine&) = delete;

 private:
  std::string tensors_;
  std::string attributes_;
  std::string auxiliary_;
  std::string problem_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_LEGACY_H_
