// `primcache replay`.

#ifndef PRIMCACHE_CLI_REPLAY_REPLAY_H_
#define PRIMCACHE_CLI_REPLAY_REPLAY_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "primcache/context.h"
#include "primcache/session.h"
#include "primcache/signature.h"

namespace primcache::cli {

struct ReplayOptions {
  std::vector<std::string> files;
  // Set if the files are benchdnn problem lists, of kMatmul or kConvolution.
  std::optional<OpKind> shapes;
  std::optional<int64_t> batch;
  // Empty for the default.
  std::string device;
  int threads = 1;
  SessionId session = kDefaultSession;
  size_t shape_capacity = 1;
  std::optional<size_t> capacity;
  std::optional<size_t> budget_bytes;
  std::optional<Shapes> kernels;
  bool nearest_type = false;
  bool baseline = false;
  bool checksum = false;
  bool compare = false;
  std::string warm;
  std::string save_manifest;
  std::string trace;
  std::vector<std::string> plugins;
  bool json = false;
};

absl::Status Replay(const ReplayOptions& options);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_REPLAY_REPLAY_H_
