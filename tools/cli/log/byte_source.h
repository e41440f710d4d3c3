// The bytes of a file or of standard input, unpacked if they are compressed.

#ifndef PRIMCACHE_CLI_LOG_BYTE_SOURCE_H_
#define PRIMCACHE_CLI_LOG_BYTE_SOURCE_H_

#include <lzma.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

struct archive;
struct gzFile_s;

namespace primcache::cli {

// For xz, zstd, bzip2 and zip, which can make that much of a few kilobytes.
inline constexpr int64_t kMaxUnpackedBytes = int64_t{2} << 30;

// "standard input" for "-".
std::string DisplayName(const std::string& path);

// libarchive reads all but gzip and xz, of which it would drop the end where a
// file is cut short. So the bytes pass through zlib and liblzma first.
class ByteSource {
 public:
  explicit ByteSource(const std::string& path,
                      int64_t limit = kMaxUnpackedBytes);

  // Fills `buffer`, unless the bytes end first. Returns how many it read.
  size_t Read(std::span<char> buffer);
  // Why they have ended, if they have. DataLoss if the file is cut short.
  absl::Status status() const;

 private:
  bool Open();
  // The next bytes for libarchive, or none at the end.
  std::span<const char> Fetch();
  std::span<const char> FetchFromFile();
  // Goes to the next file of a zip, and returns its name. Empty at the end.
  std::string NextFile();
  void FailAsLibarchiveSays();

  const std::string name_;
  const int64_t limit_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  int cause_;
  std::vector<char> packed_;
  std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> xz_;
  std::vector<char> from_xz_;
  bool started_ = false;
  bool exhausted_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::string member_;
  int64_t unpacked_ = 0;
  bool ended_ = false;
  absl::Status status_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_BYTE_SOURCE_H_
