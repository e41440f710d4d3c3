// `primcache manifest`.

#ifndef PRIMCACHE_CLI_MANIFEST_H_
#define PRIMCACHE_CLI_MANIFEST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/log/text_file.h"
#include "primcache/manifest.h"

namespace primcache::cli {

struct ManifestOptions {
  // Manifests and verbose logs.
  std::vector<std::string> files;
  // Where to save them as one. If empty, they are listed.
  std::string output;
  bool json = false;
};

absl::Status MakeManifest(const ManifestOptions& options);

// Unlike Manifest::Load(), this takes gzip, UTF-16 and standard input.
absl::StatusOr<Manifest> ReadManifest(TextFile& file);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_MANIFEST_H_
