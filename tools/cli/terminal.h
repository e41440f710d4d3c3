// Text for people: tables, units, and messages on standard error.

#ifndef PRIMCACHE_CLI_TERMINAL_H_
#define PRIMCACHE_CLI_TERMINAL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace primcache::cli {

// With all but printable ASCII escaped, so that a name from a file cannot
// drive the terminal.
std::string Printable(std::string_view text);

// Writes "primcache: message" to standard error.
void Say(std::string_view message);

// Printable, in lines of up to 80 columns. The later ones are indented.
std::string Paragraph(std::string_view text);
// Ends in "..." if it is longer than `most`.
std::string Clipped(std::string_view text, size_t most);

std::string SessionName(int64_t id);        // default, clearing or the number
std::string FormatShare(double share);      // 82.5%
std::string FormatCount(uint64_t count);    // 19,906
std::string FormatSeconds(double seconds);  // 12.3 ms
std::string FormatSize(double bytes);       // 1.5 MiB
template <typename Number>
std::string FormatBytes(Number bytes) {
  return FormatSize(static_cast<double>(bytes));
}

class Table {
 public:
  // 'l' or 'r' for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void Add(std::vector<std::string> cells);
  std::string Text() const;
  const std::string& alignment() const { return alignment_; }
  const std::vector<std::vector<std::string>>& rows() const { return rows_; }

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// One line on standard error that is rewritten, if that is a terminal.
class Progress {
 public:
  explicit Progress(std::string label);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Show(uint64_t done, uint64_t total) const;

 private:
  std::string label_;
  bool visible_;
};

}  // namespace primcache::cli

#endif  // PRIMCACHE_CLI_TERMINAL_H_
