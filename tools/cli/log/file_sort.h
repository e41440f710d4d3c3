// Tells apart the sorts of file that the tool reads, by how they start.

#ifndef PRIMCACHE_CLI_LOG_FILE_SORT_H_
#define PRIMCACHE_CLI_LOG_FILE_SORT_H_

#include <string_view>

#include "absl/status/status.h"
#include "cli/log/text_file.h"

namespace primcache::cli {

// What is none of the others is taken for a log.
enum class FileSort { kLog, kTrace, kSnapshot, kManifest };

FileSort SortOf(TextFile& file);
std::string_view NameOf(FileSort sort);

// Fails if the file is surely of another sort, and names the commands for that.
absl::Status ExpectSort(TextFile& file, FileSort sort);

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_FILE_SORT_H_
