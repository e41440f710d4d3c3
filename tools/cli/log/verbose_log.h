// Finds oneDNN's verbose lines in a log that other output is mixed into.

#ifndef PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_
#define PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/log/text_file.h"
#include "cli/log/verbose_line.h"

namespace primcache::cli {

// What became of each line that has oneDNN's marker.
struct LogDamage {
  size_t skipped_lines() const;

  size_t read_lines = 0;
  // Those that are known, and are no event.
  size_t other_lines = 0;
  std::map<std::string, size_t> skipped_by_reason;
  bool cut_short = false;
  // For the user: the first line for each reason, and files that are cut short.
  std::vector<std::string> warnings;
};

// From the first header. What it does not say is empty.
struct LogHeader {
  std::string version;
  std::string instruction_set;
  std::string threads;
};

class VerboseScanner {
 public:
  using Visitor = std::function<void(const VerboseLine&)>;

  explicit VerboseScanner(Visitor visit) : visit_(std::move(visit)) {}

  // Fails if the file has no events.
  absl::Status Read(TextFile& file);
  // For a log that is no file: Scan() each line of it, and then call Finish().
  void Scan(std::string_view text, size_t number);
  void Finish() { Settle(/*at_end=*/true); }

  const LogDamage& damage() const { return damage_; }
  const LogHeader& header() const { return header_; }

 private:
  // A line that ends too soon. What follows it tells why.
  struct Short {
    std::string text;
    size_t number;
    // Whether it lacks only its time.
    bool whole;
    int lines_after = 0;
  };

  void Take(std::string_view text, size_t number, bool interrupted);
  void Accept(const VerboseLine& line);
  void Skip(std::string_view reason, std::string_view text, size_t number);
  void CheckIfWrapped(std::string_view next);
  void Settle(bool at_end);
  void ReadHeader(std::string_view text);

  Visitor visit_;
  LogDamage damage_;
  LogHeader header_;
  std::string name_ = "the log";
  bool timed_ = false;
  std::optional<Short> short_;
  std::string uncoloured_;
  std::string storage_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_LOG_VERBOSE_LOG_H_
