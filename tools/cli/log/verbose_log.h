// Finds oneDNN's verbose lines in a log that other output is mixed into.

#ifndef PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_
#define PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/log/text_file.h"
#include "cli/log/verbose_line.h"

namespace primcache::cli {

// What could not be read.
struct LogDamage {
  // Lines that have the marker but not the fields.
  size_t unreadable_lines = 0;
  bool cut_short = false;
  // For the user: the first such line, and files that are cut short.
  std::vector<std::string> warnings;
};

class VerboseScanner {
 public:
  using Visitor = std::function<void(const VerboseLine&)>;

  explicit VerboseScanner(Visitor visit) : visit_(std::move(visit)) {}

  // Fails if the file has no events.
  absl::Status Read(TextFile& file);

  const LogDamage& damage() const { return damage_; }

 private:
  void Scan(std::string_view text, const std::string& path, size_t number);

  Visitor visit_;
  LogDamage damage_;
  size_t events_in_file_ = 0;
  std::string uncoloured_;
  std::string storage_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_
