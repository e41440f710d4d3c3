// What the tool does with no command: it runs two image networks over changing
// sizes, on plain oneDNN and on primcache with no option set.

#ifndef PRIMCACHE_CLI_DEMO_DEMO_H_
#define PRIMCACHE_CLI_DEMO_DEMO_H_

#include "absl/status/status.h"

namespace primcache::cli {

absl::Status Demo(bool json);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_DEMO_DEMO_H_
