// `primcache devices`.

#ifndef PRIMCACHE_CLI_DEVICES_H_
#define PRIMCACHE_CLI_DEVICES_H_

#include "absl/status/status.h"

namespace primcache::cli {

absl::Status ListDevices(bool json);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_DEVICES_H_
